// `millrace audit`: puts a range of a stream through the pipeline's rules again, and counts the table's rows for each offset.
import { toMessage } from '../../lib/amqp/to-message.ts';
import { systemClock } from '../../lib/clock.ts';
import { codeOf, UserError } from '../../lib/errors.ts';
import type { Message } from '../../lib/message.ts';
import { sinkFilter } from '../../lib/pipeline/routing-keys.ts';
import { bigqueryKind } from '../../lib/sinks/bigquery/kind.ts';
import { sinksOfKind } from '../../lib/sinks/index.ts';
import { type Recipients, renamed } from '../../lib/sources/needs.ts';
import type { ParkedMessage } from '../../lib/sources/parked.ts';
import { readPartition } from '../../lib/sources/rabbitmq-stream/partition-channel.ts';
import { offsetOf, type Start } from '../../lib/sources/rabbitmq-stream/peek.ts';
import { survey } from '../../lib/sources/rabbitmq-stream/survey.ts';
import { Sources } from '../../lib/sources/sources.ts';
import { createLog } from '../../lib/telemetry/log.ts';
import { type LoadedTransform, Transforms } from '../../lib/transform/index.ts';
import type { Output } from '../../lib/transform/protocol.ts';
import { loadShaping } from '../../lib/worker/shaping.ts';
import { printable, progress, table } from '../../terminal/terminal.ts';
import { checkPlace, choose, inScope, type Scope, type StreamOptions } from './scope.ts';
import { StreamTable } from './table.ts';
import { type Range, type Result, sizeOf, Tally } from './tally.ts';

export interface AuditOptions extends StreamOptions {
  from?: Start;
  to?: Start;
}

const DIFFERENCES = ['missing', 'doubled', 'unexpected'] as const;

type Parked = Recipients & { partition: string; offset: number };
type Outputs = readonly Pick<Output, 'to' | 'routingKey'>[] | undefined;

/** Returns the exit code. */
export async function runAudit(options: AuditOptions): Promise<number> {
  checkPlace('--from', options.from);
  checkPlace('--to', options.to);
  const transforms = new Transforms(process.env, systemClock);
  const results = await inScope(options, (scope) => audit(scope, options, transforms)).finally(() =>
    transforms.close(),
  );
  const ok = results.every((result) => DIFFERENCES.every((kind) => result[kind].length === 0));
  console.log(options.json ? printable(JSON.stringify({ ok, results })) : asText(results, ok));
  return ok ? 0 : 1;
}

async function audit(scope: Scope, options: AuditOptions, transforms: Transforms): Promise<Result[]> {
  const { config, settings, info, partitions, viewOf } = scope;
  const tables = sinksOfKind(settings, bigqueryKind).filter((sink) => !sink.config.upsert);
  if (tables.length === 0) throw new UserError(`${info.pipeline} has no table with a row for each message.`);
  const sinks = choose('--sink', options.sink, tables, ({ name }) => name);
  const { transform } = await loadShaping(config, settings, transforms);
  // In this order: what a sink had passed by the survey was parked or stored before the next two readings.
  const surveys = await Promise.all(partitions.map((partition) => survey(viewOf(partition), info.sinks)));
  const parked = await readParked(scope);

  const results: Result[] = [];
  for (const { partition, first, end, sinks: states } of surveys) {
    const start = options.from ?? settings.rabbitmq?.start ?? 'first';
    // The config's `next` and `last` meant a moment that has passed, and the table's first row is all that tells of it.
    const fromTable = options.from === undefined && (start === 'next' || start === 'last');
    const from = Math.max(first, fromTable ? 0 : await viewOf(partition).resolveStart(start));
    const to = Math.max(from, Math.min(end, await viewOf(partition).resolveStart(options.to ?? end)));
    const tallies = await Promise.all(
      sinks.map(async ({ name, config: own }) => {
        const runs = await new StreamTable(config.project, own).runs(partition, from, to);
        const { position, fault } = states.find((state) => state.name === name) ?? {};
        if (codeOf(fault) === 'stream_recreated') throw fault;
        // With its journal gone, nothing says that a row is merely late.
        const reached = fault ? end : (position?.next ?? 0);
        const lacking = parked.filter((each) => each.partition === partition && lacks(each, name));
        const range = {
          sink: name,
          partition,
          from: fromTable ? Math.min(to, runs[0]?.from ?? Math.max(from, reached)) : from,
          to,
        };
        const wants = own.routing_keys ? sinkFilter(own.routing_keys) : () => true;
        return { name, wants, tally: new Tally(range, runs, new Set(lacking.map(({ offset }) => offset)), reached) };
      }),
    );

    const bar = progress(`Reading ${printable(partition)}`);
    for await (const batch of readPartition(
      viewOf(partition),
      Math.min(...tallies.map(({ tally }) => tally.result.from)),
      to,
    )) {
      const messages = batch.map((raw) =>
        toMessage({ ...raw, stream: { name: partition, offset: offsetOf(raw) } }, partition),
      );
      const outputs = await outputsOf(messages, transform);
      for (const [index, message] of messages.entries()) {
        for (const { name, wants, tally } of tallies) {
          const own = outputs[index]?.filter(
            ({ to, routingKey }) => to?.includes(name) ?? wants({ ...message, routingKey }),
          );
          tally.add(message.streamOffset ?? 0, own?.length);
        }
      }
      bar.update((messages.at(-1)?.streamOffset ?? to) - from, to - from);
    }
    bar.end();
    results.push(...tallies.map(({ tally }) => tally.finish()));
  }
  return results;
}

const lacks = ({ sinks, storedIn }: Parked, sink: string) =>
  sinks.length > 0 ? sinks.includes(sink) : !storedIn?.includes(sink);

async function readParked({ settings, info }: Scope): Promise<Parked[]> {
  const parked: Parked[] = [];
  function pick({ message, sinks = [], storedIn, destinations }: ParkedMessage): boolean {
    const { queue: partition, streamOffset: offset } = message;
    if (offset !== undefined)
      parked.push({ partition, offset, ...renamed({ sinks, storedIn }, destinations, info.sinks) });
    return false;
  }
  const sources = new Sources();
  try {
    for (const place of sources.open(settings, createLog(process.stderr), info).parkingPlaces()) {
      await place.scan({ action: 'peek', pick, progress() {} });
    }
  } finally {
    await sources.close();
  }
  return parked;
}

async function outputsOf(messages: Message[], transform: LoadedTransform | undefined): Promise<Outputs[]> {
  if (!transform) return messages.map(({ routingKey }) => [{ to: undefined, routingKey }]);
  const all: Outputs[] = [];
  // A transform may answer for only the first few.
  while (all.length < messages.length) {
    for (const result of await transform.run(messages.slice(all.length))) {
      all.push(Array.isArray(result) ? result.map(({ to, routingKey }) => ({ to, routingKey })) : undefined);
    }
  }
  return all;
}

const showRange = ([from, to]: Range) => (from === to ? String(from) : `${from}-${to}`);

function asText(results: Result[], ok: boolean): string {
  const rows = results.map((each) => [
    each.sink,
    each.partition,
    each.to > each.from ? showRange([each.from, each.to - 1]) : 'none',
    ...[
      each.read,
      each.stored_once,
      each.dropped,
      each.parked,
      each.pending,
      sizeOf(each.missing),
      sizeOf(each.doubled),
    ].map((count) => count.toLocaleString('en')),
  ]);
  const differences = results.flatMap((each) =>
    DIFFERENCES.filter((kind) => each[kind].length > 0).map((kind) =>
      printable(`${each.sink}, ${each.partition}, ${kind}: ${each[kind].map(showRange).join(', ')}`),
    ),
  );
  const heading = [
    'sink',
    'partition',
    'offsets',
    'read',
    'stored once',
    'dropped by rule',
    'parked',
    'not yet',
    'missing',
    'doubled',
  ];
  return [table([heading, ...rows]), '', ...(ok ? ['No difference.'] : differences)].join('\n');
}
