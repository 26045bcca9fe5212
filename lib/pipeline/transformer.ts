// Puts messages through the user's transform, in order and in batches, within the pipeline's share of memory.
import { backoffMs } from '../backoff.ts';
import type { Clock } from '../clock.ts';
import { compressionHeader } from '../decode/wrapping.ts';
import { describe } from '../errors.ts';
import type { Message } from '../message.ts';
import { STATION_ROUTING_KEY } from '../sources/properties.ts';
import type { LoadedTransform } from '../transform/index.ts';
import type { Fault, Output, Result } from '../transform/protocol.ts';
import type { Account } from './budget.ts';
import type { PipelineEvent } from './events.ts';
import type { Release } from './semaphore.ts';

const BATCH_MESSAGES = 1000;
const BATCH_BYTES = 1_000_000;
/** What an output takes besides its body and headers. */
const OUTPUT_BYTES = 600;

/** A message on its way to the sinks. With no `to`, their routing keys decide. */
export interface Addressed {
  message: Message;
  to?: readonly string[] | undefined;
}

export interface TransformerParts<Item> {
  transform: LoadedTransform;
  memory: Account;
  clock: Clock;
  /** The outputs are counted until `release` is called. There are none if the message is dropped. */
  transformed(item: Item, outputs: Addressed[], release: Release): void;
  failed(item: Item, fault: Fault): void;
  emit(event: PipelineEvent): void;
}

interface Waiting {
  readonly message: Message;
}

export class Transformer<Item extends Waiting> {
  /** Set while the transform cannot be run at all. */
  problem: string | undefined;
  readonly #parts: TransformerParts<Item>;
  readonly #waiting: Item[] = [];
  readonly #closed = new AbortController();
  #running = false;
  /** Room for the outputs of the first that waits. */
  #reserved: Release | undefined;
  /** Follows how many the transform gets through, so that the same bodies are not sent to it over and over. */
  #batchMessages = BATCH_MESSAGES;

  constructor(parts: TransformerParts<Item>) {
    this.#parts = parts;
  }

  add(item: Item): void {
    this.#waiting.push(item);
    if (this.#running) return;
    this.#running = true;
    // Once the rest of this read from the queue has joined it.
    queueMicrotask(() => void this.#run());
  }

  close(): void {
    this.#closed.abort();
  }

  async #run(): Promise<void> {
    const { memory } = this.#parts;
    while (this.#waiting.length > 0 && !this.#closed.signal.aborted) {
      // Outputs that find no room are dropped, and made again once it is there. Keeping them meanwhile would let every
      // pipeline hold some outside the budget.
      const lacking = this.#handOn(await this.#transformNext());
      if (lacking > 0) this.#reserved = await memory.take(lacking);
    }
    this.#running = false;
  }

  async #transformNext(): Promise<Result[]> {
    const { transform, clock, emit } = this.#parts;
    const { signal } = this.#closed;
    const batch: Message[] = [];
    let bytes = 0;
    for (const { message } of this.#waiting) {
      bytes += message.body.length;
      if (batch.push(message) >= this.#batchMessages || bytes >= BATCH_BYTES) break;
    }
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        const results = await transform.run(batch);
        this.problem = undefined;
        const done = results.length < batch.length ? results.length : this.#batchMessages;
        this.#batchMessages = Math.min(BATCH_MESSAGES, 2 * done + 1);
        return signal.aborted ? [] : results;
      } catch (error) {
        if (signal.aborted) break;
        this.problem = `The transform cannot be run: ${describe(error)}`;
        emit({ type: 'transform-failed', problem: this.problem });
        await clock.pause(backoffMs(failures), signal);
      }
    }
    return [];
  }

  /** Returns the bytes that the next message's outputs found no room for, if any. */
  #handOn(results: readonly Result[]): number {
    const { memory, transformed, failed } = this.#parts;
    const items = this.#waiting.splice(0, results.length);
    for (const [index, item] of items.entries()) {
      const [result = [], reserved] = [results[index], this.#reserved];
      this.#reserved = undefined;
      if (!Array.isArray(result)) {
        reserved?.();
        failed(item, result);
        continue;
      }
      const outputs = result.map((output, place) => address(item.message, output, place));
      const bytes = outputs.reduce((sum, { message: { body } }, place) => {
        return (
          sum + OUTPUT_BYTES + (body === item.message.body ? 0 : body.length) + (result[place]?.headers?.length ?? 0)
        );
      }, 0);
      const release = reserved ?? memory.tryTake(bytes);
      if (!release && bytes > 0) {
        this.#waiting.unshift(...items.slice(index));
        return bytes;
      }
      transformed(item, outputs, release ?? (() => {}));
    }
    return 0;
  }
}

function address(message: Message, output: Output, place: number): Addressed {
  const isOriginal = output.body === undefined;
  const headers = output.headers === undefined ? undefined : JSON.parse(output.headers);
  const stale = !isOriginal && compressionHeader(headers);
  if (stale && headers[stale] === message.headers?.[stale]) delete headers[stale];
  // A station's note of the key would bring back one that the transform replaced.
  if (output.routingKey !== message.routingKey) delete headers?.[STATION_ROUTING_KEY];
  return {
    to: output.to,
    message: {
      // Bytes are copied, since they are a view of the whole batch.
      body: isOriginal ? message.body : Buffer.from(output.body as string),
      id: output.id,
      deliveryId: place === 0 ? message.deliveryId : `${message.deliveryId}#${place}`,
      redelivered: message.redelivered,
      queue: message.queue,
      exchange: message.exchange,
      routingKey: output.routingKey,
      routingKeyBytes: output.routingKey === message.routingKey ? message.routingKeyBytes : undefined,
      routingKeyLost: message.routingKeyLost && output.routingKey === message.routingKey,
      contentType: output.contentType ?? (isOriginal ? message.contentType : undefined),
      contentEncoding: isOriginal ? message.contentEncoding : undefined,
      headers: headers && Object.keys(headers).length > 0 ? headers : undefined,
      publishedAt: message.publishedAt,
      receivedAt: message.receivedAt,
      isDelete: output.isDelete,
      streamOffset: message.streamOffset,
      orderingKey: output.orderingKey,
      format: typeof output.body === 'string' ? undefined : message.format,
    },
  };
}
