// A socket to RabbitMQ's stream plugin, with the commands that a reader needs, as its PROTOCOL.adoc gives them.
import { Duplex } from 'node:stream';
import type { Process } from '../run.ts';
import type { Broker } from './broker.ts';
import { encodeChunk, sized, uint } from './chunks.ts';
import { Link } from './link.ts';
import type { Chunk, Stream, Subscriber } from './stream.ts';

const [SUBSCRIBE, DELIVER, CREDIT, UNSUBSCRIBE] = [7, 8, 9, 12];
const [PEER_PROPERTIES, SASL_HANDSHAKE, SASL_AUTHENTICATE, TUNE, OPEN, CLOSE, HEARTBEAT] = [17, 18, 19, 20, 21, 22, 23];
const RESPONSE = 0x8000;
const [OK, NO_SUCH_STREAM, NOT_AVAILABLE] = [1, 2, 6];
const NAMED_OFFSETS = [undefined, 'first', 'last', 'next'];
const BY_OFFSET = 4;
const [FRAME_MAX, HEARTBEAT_SECONDS] = [1_048_576, 60];
const LATENCY_MS = 3;
const NONE = uint(4, 0);

export class StreamSocket extends Duplex {
  readonly process: Process;
  readonly node: number;
  readonly #broker: Broker;
  readonly #toBroker: Link;
  readonly #toClient: Link;
  #subscription: { stream: Stream; subscriber: Subscriber } | undefined;

  constructor(broker: Broker, process: Process, node: number) {
    super();
    const { run, faults, cluster } = broker;
    this.process = process;
    this.node = node;
    this.#broker = broker;
    this.#toBroker = new Link(run, LATENCY_MS);
    this.#toClient = new Link(run, LATENCY_MS, (read) => process.clock.enter(read));
    const isClosed = !run.scenario.broker.streamPlugin || faults.active('restart') || faults.active('closed-port');
    if (cluster.reach(node) === 'silent') this.cut('silence');
    else if (isClosed || cluster.reach(node) === 'refused') this.cut('reset', 'connect ECONNREFUSED');
  }

  /** What is on its way is lost. After a silence, the client has only its own timers. */
  cut(how: 'reset' | 'silence', why = 'read ECONNRESET'): void {
    this.#toBroker.severed = this.#toClient.severed = true;
    this.#unsubscribe();
    if (how === 'reset') this.process.clock.after(LATENCY_MS, () => this.destroy(new Error(why)));
  }

  override _read(): void {}

  /** The client writes whole frames. */
  override _write(frame: Buffer, _encoding: string, written: () => void): void {
    this.#toBroker.pour(() => this.#serve(frame.readUInt16BE(4), frame.subarray(8)));
    written();
  }

  override _destroy(error: Error | null, destroyed: (error: Error | null) => void): void {
    this.#toClient.severed = true;
    this.#toBroker.send(() => this.#unsubscribe());
    destroyed(error);
  }

  #serve(key: number, body: Buffer): void {
    const answer = (code: number, ...fields: Buffer[]) =>
      this.#send(key | RESPONSE, body.subarray(0, 4), uint(2, code), ...fields);
    if (key === PEER_PROPERTIES || key === OPEN) answer(OK, NONE);
    else if (key === SASL_HANDSHAKE) answer(OK, uint(4, 1), uint(2, 5), Buffer.from('PLAIN'));
    else if (key === SASL_AUTHENTICATE) {
      answer(OK);
      this.#send(TUNE, uint(4, FRAME_MAX), uint(4, HEARTBEAT_SECONDS));
    } else if (key === (TUNE | RESPONSE)) this.#beat(1000 * body.readUInt32BE(4));
    else if (key === SUBSCRIBE) answer(this.#subscribe(body.subarray(4)));
    else if (key === CREDIT && this.#subscription) this.#subscription.subscriber.credit += body.readUInt16BE(1);
    else if (key === UNSUBSCRIBE || key === CLOSE) {
      this.#unsubscribe();
      answer(OK);
      if (key === CLOSE) this.#toClient.send(() => this.#hangUp());
    } else if (key !== HEARTBEAT && key !== CREDIT)
      this.#broker.run.fail('the protocol', `${this.process.name} sent the unknown command ${key}.`);
    this.#subscription?.stream.dispatch();
  }

  #subscribe(body: Buffer): number {
    const [id, afterName] = [body.subarray(0, 1), 3 + body.readUInt16BE(1)];
    const stream = this.#broker.streams.find(({ name }) => name === body.toString('utf8', 3, afterName));
    if (!stream) return NO_SUCH_STREAM;
    if (!this.#broker.cluster.hasReplica(this.node, stream)) return NOT_AVAILABLE;
    const type = body.readUInt16BE(afterName);
    const named = NAMED_OFFSETS[type];
    const value = named ? 0 : Number(body.readBigUInt64BE(afterName + 2));
    const rest = body.subarray(afterName + (named ? 2 : 10));
    const selectsAll = rest.includes('chunk_selector\0\x03all');
    const subscriber = {
      process: this.process,
      credit: rest.readUInt16BE(),
      wants: ({ messages }: Chunk) => selectsAll || messages.length > 0,
      deliver: (chunk: Chunk) => this.#send(DELIVER, id, encodeChunk(chunk)),
    };
    stream.attach(subscriber, named ?? (type === BY_OFFSET ? value : { '!': 'timestamp', value: value / 1000 }));
    this.#subscription = { stream, subscriber };
    return OK;
  }

  #hangUp(): void {
    this.#toClient.severed = true;
    this.push(null);
  }

  #unsubscribe(): void {
    this.#subscription?.stream.detach(this.#subscription.subscriber);
    this.#subscription = undefined;
  }

  #beat(everyMs: number): void {
    this.#broker.run.timeline.after(everyMs, () => {
      if (this.#toClient.severed) return;
      this.#send(HEARTBEAT);
      this.#beat(everyMs);
    });
  }

  #send(key: number, ...fields: Buffer[]): void {
    const frame = sized(uint(2, key), uint(2, 1), ...fields);
    this.#toClient.pour(() => this.push(frame));
  }
}
