// Stores copies of messages in one queue, and opens a new confirm channel after each fault.
import { backoffMs } from '../backoff.ts';
import { codeOf } from '../errors.ts';
import { ignore, unlessAborted } from '../waiting.ts';
import { type Confirmation, ConfirmPublisher } from './confirm-publisher.ts';
import type { SharedConnection } from './connection.ts';
import { BrokerError, brokerSays } from './errors.ts';
import type { PolicyGuard } from './policy-guard.ts';
import type { Copy } from './stored-format.ts';
import { ensureCompanion } from './topology.ts';

const SLOW_MS = 3000;
/** After `tryPublish` has failed, how long it gives up at once. */
const REST_MS = 3000;

/** A copy is made for the frame size of the connection that carries it. */
export type CreateCopy = (frameMax: number) => Copy;

type Warn = (code: unknown, problem: string) => void;

export class CopyPublisher {
  readonly #connection: SharedConnection;
  readonly #queue: string;
  readonly #warn: Warn;
  readonly #guard: PolicyGuard | undefined;
  #opened: Promise<ConfirmPublisher> | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #failures = 0;
  #underway = 0;
  #overdue = 0;
  #restUntil = 0;

  constructor(connection: SharedConnection, queue: string, warn: Warn, guard?: PolicyGuard) {
    this.#connection = connection;
    this.#queue = queue;
    this.#warn = warn;
    this.#guard = guard;
  }

  /** Gets ready ahead of need. Never rejects. */
  async warm(): Promise<void> {
    if (!this.#connection.block) await this.#open().catch(ignore);
  }

  /** Rejects if the queue cannot be created, or would delete a copy. */
  async verify(): Promise<void> {
    await this.#open();
    await this.#guard?.verify();
  }

  /** Tries until the copy is confirmed, or else until the signal fires. */
  async publishUntilConfirmed(copy: CreateCopy, signal: AbortSignal): Promise<boolean> {
    let stored = await this.#attempt(copy, signal);
    while (!stored && !signal.aborted) {
      // Retries take turns. A lasting fault then costs one attempt at a time however many wait, and a message that
      // makes the broker close the channel does not keep taking the others' confirms with it.
      const turn = this.#turn.then(async () => {
        if (this.#failures > 0) await this.#connection.clock.pause(backoffMs(this.#failures), signal);
        const done = await this.#attempt(copy, signal);
        if (!done && !signal.aborted) this.#failures++;
        return done;
      });
      this.#turn = turn;
      stored = (await unlessAborted(signal, turn)) ?? false;
    }
    return stored;
  }

  /** Tries for a few seconds at most. After false the copy may still arrive, if it had been sent. */
  async tryPublish(copy: CreateCopy, signal: AbortSignal): Promise<boolean> {
    if (this.#connection.block) this.#warnBlocked(this.#connection.block.reason);
    if (this.#connection.block || this.#overdue > 0 || this.#connection.clock.monotonic() < this.#restUntil)
      return false;
    let late = false;
    const wanted = () => !late;
    // The second attempt is for a queue that was deleted, which only the first can reveal.
    const attempts = this.#attempt(copy, signal, wanted).then((done) => done || this.#attempt(copy, signal, wanted));
    const stored = await this.#connection.clock.within(SLOW_MS, attempts);
    if (stored === undefined) {
      late = true;
      this.#overdue++;
      void attempts.then(() => this.#overdue--);
    } else if (!stored && !signal.aborted) {
      this.#restUntil = this.#connection.clock.monotonic() + REST_MS;
    }
    return stored ?? false;
  }

  close(): void {
    this.#opened?.then((publisher) => publisher.end()).catch(ignore);
  }

  /** Has no deadline: a blocked publish goes through when the alarm clears, so sending another would store two. */
  async #attempt(copy: CreateCopy, signal: AbortSignal, wanted = () => true): Promise<boolean> {
    if (this.#underway++ === 0) this.#connection.blockWatchers.add(this.#warnBlocked);
    const slow = this.#connection.clock.every(SLOW_MS, this.#onSlow);
    try {
      while (this.#connection.block && !signal.aborted) {
        this.#warnBlocked(this.#connection.block.reason);
        await unlessAborted(signal, this.#connection.block.lifted);
      }
      if (signal.aborted || !wanted()) return false;
      if (this.#guard) await unlessAborted(signal, this.verify());
      const opened = await unlessAborted(signal, this.#open());
      if (!opened || !wanted()) return false;
      if (!(await unlessAborted(signal, this.#publish(opened, copy)))) return false;
      this.#failures = 0;
      return true;
    } catch (error) {
      this.#warn(codeOf(error), `${brokerSays(error)}.`);
      return false;
    } finally {
      if (--this.#underway === 0) this.#connection.blockWatchers.delete(this.#warnBlocked);
      slow.cancel();
    }
  }

  async #publish(publisher: ConfirmPublisher, copy: CreateCopy): Promise<true> {
    const answer = await new Promise<Confirmation>((done) =>
      publisher.publish(this.#queue, copy(publisher.frameMax), done),
    );
    if (answer === 'confirmed') return true;
    if (answer === 'nacked') throw new BrokerError('nacked', 'The copy was not stored (message nacked).');
    throw publisher.fault ?? this.#connection.loss ?? new BrokerError('channel_closed', 'The channel was closed.');
  }

  #open(): Promise<ConfirmPublisher> {
    const forget = () => (this.#opened = undefined);
    this.#opened ??= ensureCompanion(this.#connection, this.#queue)
      .then(async () => {
        const publisher = new ConfirmPublisher(await this.#connection.confirmChannel());
        publisher.ended.addEventListener('abort', forget);
        return publisher;
      })
      .catch((error) => {
        forget();
        throw error;
      });
    return this.#opened;
  }

  readonly #onSlow = () => {
    if (this.#connection.block) this.#warnBlocked(this.#connection.block.reason);
    else this.#warn('slow_confirm', 'RabbitMQ is slow to confirm. Check the network, and that the queue has a leader.');
  };

  readonly #warnBlocked = (reason: string) =>
    this.#warn('publishers_blocked', `RabbitMQ blocks publishers (${reason}).`);
}
