// Promise 4: what is stored or parked is exact. Promise 5: what the transform removes reaches no sink, id or log.
import { hash } from 'node:crypto';
import type { Arrival } from '../run.ts';
import { pipelineIn } from '../scenario/expected.ts';
import { SECRET } from '../scenario/transform.ts';
import type { Evidence } from './evidence.ts';

const EXACT = 'promise 4: values are exact';
const REMOVED = 'promise 5: what is removed stays removed';

export function checkContents({ run, ledger }: Evidence): void {
  /** Some are megabytes long, and arrive many times. */
  const bodies = new Map<number, Buffer>();

  function faultOf(target: string, { serial, id, body, headers, columns }: Arrival): string | undefined {
    const account = ledger.ofOutput(serial);
    const output = account && ledger.outputs(account, target).find(({ value }) => value.serial === serial);
    if (!account || !output) return 'is not meant for it';
    const { plan, original } = account;
    const { transform } = pipelineIn(run.scenario.release, plan.pipeline);
    if (transform && id?.includes(hash('sha256', original.content, 'hex')))
      run.fail(REMOVED, `The id of ${serial} in ${target} is a hash of the original.`);
    if (output.delete) return undefined;

    const expected = transform ? (bodies.get(serial) ?? Buffer.from(JSON.stringify(output.value))) : original.content;
    bodies.set(serial, expected);
    if (!body?.equals(expected)) return 'has another body';
    if (Number(headers?.number) !== plan.number) return 'has lost its header';
    if (plan.hasId && id?.split('#')[0] !== original.properties.messageId) return `has the id ${id}`;
    const sink = ledger.sink(target);
    if (sink?.exactlyOnce && (columns?.stream_offset ?? null) === null) return 'has no stream_offset';
    if (!sink?.typed) return undefined;
    const errors = String(columns?.conversion_errors);
    if (sink.upsert && /column yet/.test(errors))
      return 'went without a column, which an upserted row can never be given';
    const amount = columns?.amount ?? null;
    const isRight = amount === null ? /"(amount|\$row)"/.test(errors) : Number(amount) === output.value.amount;
    return isRight ? undefined : `has the amount ${amount}, and no error that says why`;
  }

  run.on('stored', (target, arrivals) => {
    for (const arrival of arrivals) {
      const fault = faultOf(target, arrival);
      if (fault) run.fail(EXACT, `What ${target} stored as ${arrival.serial} ${fault}.`);
    }
  });
  run.on('enqueued', (queue, envelope) => {
    const account = ledger.of(envelope);
    if (account && !envelope.content.equals(account.original.content))
      run.fail(EXACT, `The copy of message ${account.plan.number} in ${queue} has another body.`);
  });
  run.on('requested', (target, request) => {
    if (request.includes(SECRET)) run.fail(REMOVED, `A request to ${target} has the removed field.`);
  });
  run.on('logged', (by, _pipeline, _level, line) => {
    if (line.includes(SECRET)) run.fail(REMOVED, `${by.name} logged the removed field: ${line}`);
  });
}
