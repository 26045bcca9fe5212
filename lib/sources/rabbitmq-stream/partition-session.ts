// One worker's time as a partition's owner: it takes over each sink's journal, reads, and saves how far each has come.
import { setMaxListeners } from 'node:events';
import type { RabbitmqConfig } from '../../amqp/config.ts';
import type { ConnectionPair } from '../../amqp/connection.ts';
import { BrokerError } from '../../amqp/errors.ts';
import { ignore, unlessAborted } from '../../waiting.ts';
import type { Committer, Offset, PartitionRef } from '../checkpoint.ts';
import type { DeliveryHandler, PipelineInfo } from '../source.ts';
import type { Companions } from './companions.ts';
import { isRecreated, journalLost, recreated } from './faults.ts';
import { markUsed, openJournal, wasUsed } from './journal/journal.ts';
import type { JournalLog } from './journal/journal-log.ts';
import { journalOf } from './names.ts';
import { PartitionView } from './partition-view.ts';
import { Reader } from './reader.ts';
import { Replays } from './replays.ts';

const SAVE_MS = 500;
const FORGET_MS = 10_000;
/** A sink that is further behind than this, as one that is backfilled, gets a reader of its own and delays no other. */
const TOGETHER_OFFSETS = 50_000;

export interface PartitionSessionParts {
  connections: ConnectionPair;
  config: RabbitmqConfig;
  info: PipelineInfo;
  partition: string;
  handler: DeliveryHandler;
  companions: Companions;
  /** How many readers the worker has for this pipeline. */
  readers(): number;
  warn(text: string): void;
  /** Told once of each wait for a journal, and again if its cause changes. */
  waiting(cause: string, wait: JournalWait): void;
}

export interface JournalWait {
  text: string;
  /** Otherwise the sink still gets its messages, and would get them again after a restart. */
  stopsDelivery: boolean;
}

interface SinkProgress {
  name: string;
  journal: JournalLog;
  committer: Committer;
}

export class PartitionSession {
  readonly readers: Reader[] = [];
  /** By the name of the sink. */
  readonly journalWaits = new Map<string, JournalWait>();
  readonly #parts: PartitionSessionParts;
  readonly #partition: PartitionRef;
  readonly #over = new AbortController();
  readonly #view: PartitionView;
  readonly #replays: Replays;
  readonly #progress = new Map<Reader, SinkProgress[]>();
  #stopped = false;

  constructor(parts: PartitionSessionParts) {
    const { connections, config, partition } = parts;
    this.#parts = parts;
    this.#partition = { name: partition };
    this.#view = new PartitionView(connections.consuming, config, partition);
    this.#replays = new Replays(this.#partition, this.#view, this.#over.signal);
    // Each sink's journal listens several times.
    setMaxListeners(0, this.#over.signal);
    this.#over.signal.addEventListener('abort', () => void this.stop());
  }

  /** Rejects with why it ended. */
  async run(started: () => void): Promise<never> {
    const { signal } = this.#over;
    const { connections, companions, partition } = this.#parts;
    const { clock } = connections.consuming;
    const detach = companions.attach(partition, this.#replays);
    const forgetting = clock.every(FORGET_MS, () =>
      this.#replays.forgetIf(() => companions.areEmpty(partition)).catch(ignore),
    );
    try {
      await unlessAborted(signal, this.#start());
      if (!signal.aborted) started();
      while (!signal.aborted) {
        await clock.pause(SAVE_MS, signal);
        await unlessAborted(signal, this.save());
      }
    } catch (error) {
      this.#over.abort(error);
    }
    forgetting.cancel();
    detach();
    throw signal.reason;
  }

  /** No delivery follows. Resolves when those that are held are settled. */
  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all([...this.readers, this.#replays].map((each) => each.stop()));
  }

  async save(): Promise<void> {
    if (this.#over.signal.aborted) return;
    const marks = this.readers.map((reader) => [reader, reader.settled] as const);
    await Promise.all(
      marks.flatMap(([reader, mark]) =>
        (this.#progress.get(reader) ?? []).map(({ committer, journal }) =>
          committer.advance(mark).then(() => journal.tidy()),
        ),
      ),
    );
  }

  end(): void {
    this.#over.abort(new BrokerError('stopped', 'Stopped.'));
  }

  async #start(): Promise<void> {
    const { config, info, partition, handler, companions, readers } = this.#parts;
    let start: Promise<number> | undefined;
    const begin = async () => {
      start ??= this.#view.resolveStart(config.start ?? 'first');
      const next = await start;
      if (typeof config.start !== 'number' || next === 0 || next <= (await this.#view.extent(undefined, next)).end)
        return { next };
      throw new BrokerError(
        'invalid_input',
        `${partition} has not reached offset ${next}.`,
        'Lower `start`, or wait until it has.',
      );
    };
    const progress = await Promise.all(info.sinks.map((sink) => this.#follow(sink, begin)));
    if (this.#stopped) return;
    this.#replays.start(
      progress.flatMap(({ name, journal, committer: { parked } }) => (parked ? { name, journal, parked } : [])),
    );
    const context = { ...companions.contextOf(partition), incarnation: this.#replays.incarnation };

    const nextOf = ({ journal }: SinkProgress) => journal.checkpoint.next;
    for (let left = progress.sort((a, b) => nextOf(a) - nextOf(b)); left[0]; ) {
      const { plan: _plan, parked: _parked, ...from } = left[0].journal.checkpoint;
      const group = left.filter((each) => nextOf(each) - from.next <= TOGETHER_OFFSETS);
      left = left.slice(group.length);
      const reader = new Reader({
        view: this.#view,
        partition: this.#partition,
        from,
        starts: new Map(progress.map((each) => [each.name, group.includes(each) ? nextOf(each) : Infinity])),
        handler,
        context,
        maxPrefetch: config.prefetch,
        readers,
        save: () => this.save(),
        over: this.#over,
      });
      this.readers.push(reader);
      this.#progress.set(reader, group);
    }
    await Promise.all(this.readers.map((reader) => reader.start()));
  }

  async #follow(
    { name, destination }: PipelineInfo['sinks'][number],
    begin: () => Promise<Offset>,
  ): Promise<SinkProgress> {
    const { connections, partition, handler, waiting } = this.#parts;
    const journalName = journalOf(partition, destination);
    let meanwhile = { what: `Not reading ${partition}: taking it over waits`, stopsDelivery: true };
    const onWait = (cause: string | undefined) => {
      if (cause === undefined) return void this.journalWaits.delete(name);
      const wait = {
        text: `${meanwhile.what} for the journal ${journalName}. ${cause}`,
        stopsDelivery: meanwhile.stopsDelivery,
      };
      if (this.journalWaits.get(name)?.text !== wait.text) waiting(cause, wait);
      this.journalWaits.set(name, wait);
    };
    // Not on the connection that carries the messages, where each entry would come back behind a window of them.
    const journal = await openJournal(connections.publishing, journalName, this.#over, onWait, this.#parts.warn);
    await journal.takeOver(async (position) => {
      if (!position && (await wasUsed(connections.consuming, journalName))) throw journalLost(partition, name);
      return position ?? begin();
    });
    await markUsed(connections.consuming, journalName);
    const own = await handler.takeOver(name, this.#partition, journal);
    // A sink that saves its own checkpoints does so before each write.
    meanwhile = own
      ? { what: `Not writing ${partition} to ${name}: its checkpoint waits`, stopsDelivery: true }
      : {
          what: `Still writing ${partition} to ${name}, but a restart would repeat messages: its checkpoint waits`,
          stopsDelivery: false,
        };
    const committer = own ?? {
      advance: async (offset: Offset) => (offset.next > journal.checkpoint.next ? journal.save(offset) : undefined),
    };

    this.#view.known.hadBatches ||= journal.checkpoint.hadBatches;
    if (await isRecreated(this.#view, journal.checkpoint)) throw recreated(partition, name);
    return { name, journal, committer };
  }
}
