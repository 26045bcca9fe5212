// What the libraries cost as they come: a relay on amqplib and grpc-js with no retries, budget, headers or tuning. It hashes
// each body, copies it into two request buffers that are used again, and acks a batch when both sinks have answered.
import { hash } from 'node:crypto';
import * as grpc from '@grpc/grpc-js';
import amqp, { type ConsumeMessage } from 'amqplib';
import { fieldBytes, Wire } from '../../lib/google/wire.ts';

const [BATCH_MESSAGES, BATCH_BYTES, LINGER_MS, PREFETCH] = [500, 1_000_000, 10, 5000];
const PUBLISH = '/google.pubsub.v1.Publisher/Publish';
const APPEND_ROWS = '/google.cloud.bigquery.storage.v1.BigQueryWrite/AppendRows';

const [url = '', queue = ''] = process.argv.slice(2);
const asIs = (bytes: Buffer) => bytes;
const connect = (address = '') => new grpc.Client(address, grpc.credentials.createInsecure());
const topic = connect(process.env.PUBSUB_EMULATOR_HOST);
const table = connect(process.env.BIGQUERY_STORAGE_EMULATOR_HOST).makeBidiStreamRequest(APPEND_ROWS, asIs, asIs);
const appends: (() => void)[] = [];
table.on('data', () => appends.shift()?.());
const channel = await (await amqp.connect(url, { noDelay: true })).createChannel();
await channel.prefetch(PREFETCH);

const spares: Buffer[] = [];
let batch: { message: ConsumeMessage; id: string }[] = [];
let bytes = 0;
let acked: Promise<unknown> = Promise.resolve();
const linger = setTimeout(flush, LINGER_MS);

function flush(): void {
  const last = batch.at(-1)?.message;
  if (!last) return;
  const newWire = () => new Wire(spares.pop() ?? Buffer.allocUnsafeSlow(2 * BATCH_BYTES));
  const [messages, rows] = [newWire(), newWire()];
  const sizes = batch.map(({ message, id }) => fieldBytes(message.content.length) + fieldBytes(id.length));
  const rowsBytes = sizes.reduce((sum, size) => sum + fieldBytes(size), 0);
  rows.open(4, fieldBytes(rowsBytes)).open(2, rowsBytes);
  for (const [index, { message, id }] of batch.entries()) {
    const size = sizes[index] ?? 0;
    messages.open(2, size).bytes(1, message.content).text(3, id);
    rows.open(1, size).bytes(1, message.content).text(3, id);
  }
  [batch, bytes] = [[], 0];
  const published = new Promise((done) => topic.makeUnaryRequest(PUBLISH, asIs, asIs, messages.finish(), done));
  const appended = new Promise<void>((done) => appends.push(done) && table.write(rows.finish()));
  acked = Promise.all([acked, published, appended]).then(() => {
    channel.ack(last, true);
    spares.push(messages.buffer, rows.buffer);
  });
}

await channel.consume(queue, (message) => {
  if (!message) return;
  if (batch.length === 0) linger.refresh();
  bytes += message.content.length;
  const count = batch.push({ message, id: hash('sha256', message.content, 'hex') });
  if (count >= BATCH_MESSAGES || bytes >= BATCH_BYTES) flush();
});
