// Keeps this worker among a pipeline's workers: it sends its heartbeats, and hears everyone's.
import type { ConnectionPair } from '../../../amqp/connection.ts';
import { BrokerError } from '../../../amqp/errors.ts';
import { blocked } from '../../../amqp/publish-probe.ts';
import type { Clock, Timer } from '../../../clock.ts';
import { ignore } from '../../../waiting.ts';
import type { PipelineInfo } from '../../source.ts';
import { heartbeatStream } from '../names.ts';
import { NoReplica } from '../replicas.ts';
import { CANCELLED, HeartbeatStream } from './heartbeat-stream.ts';
import { type Heartbeat, Roster, type WorkerState } from './roster.ts';

/** A heartbeat that takes longer is reported, and after the second the stream is opened again. */
const SLOW_MS = 5000;
const LOST_MS = 10_000;
/** While the stream is being declared again, or elects a leader, the broker's refusals mean nothing. */
const SETTLING_MS = 3000;
const RETRY_MS = 200;
/** For each peer. Workers that start together then get one answer between them. */
const ANSWER_MS = 10;
const GOODBYE_MS = 200;
const SLOW = 'RabbitMQ is slow to answer. Check the network, and that most of its nodes are up.';

export interface MembershipParts {
  connections: ConnectionPair;
  /** The first that the pipeline names. */
  stream: string;
  info: PipelineInfo;
  worker: string;
  state(): WorkerState;
  everyMs(workers: number): number;
  /** As for the roster. */
  changed(abandoned: readonly string[]): void;
}

export class Membership {
  readonly roster: Roster;
  /** Heartbeats are held up, and the broker counts fewer workers than they showed. */
  missesPeer = false;
  readonly #parts: MembershipParts;
  readonly #clock: Clock;
  readonly #echoes = new Set<{ after: number; resolve(): void }>();
  #stream: HeartbeatStream | undefined;
  #number = 0;
  #told = '';
  /** What the next heartbeat has to do. `isDue` has it sent as soon as the last one is confirmed. */
  #next = { hello: true, state: true, isDue: false };
  #isSending = false;
  #isCounting = false;
  #hasLeft = false;
  #answer: Timer | undefined;
  #awaitedSince: number | undefined;
  #echoedAt = 0;

  constructor(parts: MembershipParts) {
    this.#parts = parts;
    this.#clock = parts.connections.consuming.clock;
    this.roster = new Roster(parts.changed);
  }

  /** Whether the roster can be acted on. */
  get isCurrent(): boolean {
    return this.#stream?.ended.aborted === false && this.roster.isComplete && !this.stall;
  }

  /** If heartbeats do not come back, it completes "waits for", and says why. */
  get stall(): string | undefined {
    const { connections, stream, info } = this.#parts;
    const { block } = connections.publishing;
    if (this.#awaitedSince === undefined || (!block && this.#waitedMs < SLOW_MS)) return undefined;
    return `the heartbeats in ${heartbeatStream(stream, info)}. ${block ? blocked(block.reason) : SLOW}`;
  }

  /** Gives the stream on which it is a member, and opens one if there is none. It beats until that ends. */
  async join(): Promise<HeartbeatStream> {
    if (this.#stream?.ended.aborted === false) return this.#stream;
    const { connections, stream: name, info } = this.#parts;
    let refusedAt = this.#stream?.ended.reason === CANCELLED ? this.#clock.monotonic() : undefined;
    for (this.#stream = undefined; ; await this.#clock.pause(RETRY_MS)) {
      const stream = new HeartbeatStream(connections, name, info);
      this.#awaitedSince = this.#clock.monotonic();
      this.roster.rejoin();
      try {
        await stream.open((heartbeat) => this.#hear(heartbeat));
      } catch (error) {
        if (error instanceof NoReplica) refusedAt ??= this.#clock.monotonic();
        if (this.#hasLeft || refusedAt === undefined || this.#clock.monotonic() - refusedAt >= SETTLING_MS) throw error;
        continue;
      }
      if (this.#hasLeft) stream.end(CANCELLED);
      this.#stream = stream;
      this.#isSending = false;
      this.#next.hello = true;
      this.#awaitedSince = undefined;
      void this.#keepBeating(stream);
      return stream;
    }
  }

  /** Tells the others at once, if this worker's state has changed. */
  announce(): void {
    if (JSON.stringify(this.#parts.state()) !== this.#told) this.#beat();
  }

  /** Resolves when a heartbeat that is sent from now on has come back, and with it all that others sent before it. */
  echo(signal: AbortSignal): Promise<void> {
    return new Promise((done) => {
      const resolve = () => {
        this.#echoes.delete(echo);
        signal.removeEventListener('abort', resolve);
        done();
      };
      const echo = { after: this.#number, resolve };
      if (signal.aborted) return done();
      signal.addEventListener('abort', resolve);
      this.#echoes.add(echo);
      this.#beat();
    });
  }

  async leave(): Promise<void> {
    this.#hasLeft = true;
    this.#answer?.cancel();
    const stream = this.#stream;
    if (!stream || stream.ended.aborted) return;
    const goodbye = { ...this.#heartbeat(), workers: this.roster.peers.size, goodbye: true };
    await this.#clock.within(GOODBYE_MS, stream.send(goodbye));
    stream.end(CANCELLED);
  }

  get #everyMs(): number {
    return this.#parts.everyMs(this.roster.peers.size + 1);
  }

  get #waitedMs(): number {
    return this.#awaitedSince === undefined ? 0 : this.#clock.monotonic() - this.#awaitedSince;
  }

  async #keepBeating(stream: HeartbeatStream): Promise<void> {
    this.#echoedAt = this.#clock.monotonic();
    for (let lateMs = 0; !stream.ended.aborted; await this.#clock.pause(this.#everyMs, stream.ended)) {
      // Under an alarm the heartbeat goes through when that clears.
      const isLate = this.#awaitedSince !== undefined && !this.#parts.connections.publishing.block;
      lateMs = isLate ? lateMs + this.#everyMs : 0;
      if (lateMs >= LOST_MS && this.#waitedMs >= LOST_MS)
        stream.end(new BrokerError('timeout', `Taking over a partition waits for ${this.stall}`));
      if (this.stall) void this.#count();
      this.#beat();
    }
  }

  #heartbeat(): Heartbeat {
    const { worker } = this.#parts;
    const workers = this.roster.peers.size + 1;
    return { worker, number: ++this.#number, sentAt: this.#clock.now(), everyMs: this.#everyMs, workers };
  }

  #beat(): void {
    const stream = this.#stream;
    this.#next.isDue = true;
    // One at a time, so that they do not pile up behind an alarm.
    if (!stream || stream.ended.aborted || this.#isSending || this.#hasLeft) return;
    const [state, { hello, state: isAsked }] = [this.#parts.state(), this.#next];
    const told = JSON.stringify(state);
    // If the last one has not come back, the others may not have it either.
    const tells = hello || isAsked || told !== this.#told || this.#awaitedSince !== undefined;
    this.#told = told;
    this.#next = { hello: false, state: false, isDue: false };
    this.#awaitedSince ??= this.#clock.monotonic();
    this.#isSending = true;
    void stream.send({ ...this.#heartbeat(), ...(tells && { state }), ...(hello && { hello }) }).then(() => {
      if (stream !== this.#stream) return;
      this.#isSending = false;
      if (this.#next.isDue) this.#beat();
    });
  }

  #hear(heartbeat: Heartbeat): void {
    if (heartbeat.worker === this.#parts.worker) this.#hearOwn(heartbeat);
    else {
      if (!this.roster.hear(heartbeat)) this.#next.hello = true;
      if (heartbeat.hello && !this.#hasLeft) this.#answerSoon();
      if (this.roster.isComplete) return;
    }
    if (this.roster.isInDoubt) void this.#count();
  }

  #hearOwn({ number, state, everyMs }: Heartbeat): void {
    const [now, wasStalled] = [this.#clock.monotonic(), this.#waitedMs > everyMs];
    this.#awaitedSince = number === this.#number ? undefined : now;
    this.missesPeer = false;
    if (state) this.roster.noteBusy(state);
    this.roster.advance(now - this.#echoedAt, everyMs);
    this.#echoedAt = now;
    for (const { after, resolve } of this.#echoes) if (number > after) resolve();
    if (wasStalled) this.#parts.changed([]);
  }

  #answerSoon(): void {
    this.#next.state = true;
    this.#answer ??= this.#clock.after(ANSWER_MS * this.roster.peers.size, () => {
      this.#answer = undefined;
      if (this.#next.state) this.#beat();
    });
  }

  /** Spares the wait for a worker that the broker knows to be gone, or for one that may not exist. */
  async #count(): Promise<void> {
    const [stream, heard] = [this.#stream, this.roster.heardLately];
    if (!stream || this.#isCounting) return;
    this.#isCounting = true;
    const most = (await this.#clock.within(SLOW_MS, stream.mostWorkers()).catch(ignore)) ?? Number.POSITIVE_INFINITY;
    this.#isCounting = false;
    if (stream.ended.aborted) return;
    if (this.stall) this.missesPeer = most <= this.roster.peers.size;
    else if (most <= heard) this.roster.closeRanks();
    else if (this.roster.heardLately > heard) await this.#count();
  }
}
