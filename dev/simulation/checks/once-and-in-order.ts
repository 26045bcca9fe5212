// What docs/streams.md promises of `exactly_once` and `ordering_key`, and docs/shaping.md of `upsert`.
import { ChangeLog } from '../../../local/google/bigquery/changes.ts';
import type { Row } from '../../../local/google/bigquery/types.ts';
import { isUnwanted, outputsOf, releasesOf } from '../scenario/expected.ts';
import { numberOf } from '../scenario/transform.ts';
import type { Evidence } from './evidence.ts';
import type { Account } from './ledger.ts';

export function checkExactlyOnce({ run, ledger, journals }: Evidence): void {
  run.on('stored', (target, arrivals) => {
    if (!ledger.sink(target)?.exactlyOnce) return;
    for (const { serial, columns } of arrivals) {
      const account = ledger.ofOutput(serial);
      if (!account) continue;
      const { plan, offset = 0 } = account;
      const fail = (fault: string) => run.fail('exactly once', `In ${target}, message ${plan.number} ${fault}.`);
      if (ledger.timesStored(target, serial) > 1) fail('has a row twice');
      if (!ledger.isIn(account, target)) fail('has only some of its rows');
      if (columns?.queue !== plan.queue || Number(columns.stream_offset) !== offset) fail('has the wrong offset');
      if (journals.next(plan.queue, target) <= offset)
        fail('has a row that the journal does not account for, so a new owner would write it again');
    }
  });
}

export function checkOrder({ run, ledger }: Evidence): void {
  const latest = new Map<string, number>();
  const judgedBad = new Set<number>();
  run.on('threw', (serial) => judgedBad.add(numberOf(serial)));
  run.on('failed', (_target, [alone, ...others], how) => {
    if (alone && others.length === 0 && how === 'invalid') judgedBad.add(numberOf(alone));
  });
  // A key's later messages go on while one is being parked, and another worker may yet find nothing wrong with that one.
  const mayBeLate = ({ plan, everParked }: Account) =>
    everParked || judgedBad.has(plan.number) || isUnwanted(plan, run.scenario.release);
  // Nor does a key wait for a message that the transform of the day sends to another sink.
  const wasRerouted = ({ plan }: Account, target: string) =>
    plan.does === 'move' && releasesOf(run.scenario).some((release) => outputsOf(plan, release, target).length === 0);

  run.on('stored', (target, arrivals) => {
    if (!ledger.sink(target)?.ordered) return;
    for (const { serial, orderingKey } of arrivals) {
      const account = ledger.ofOutput(serial);
      if (!account) continue;
      const { key, number } = account.plan;
      if (orderingKey !== key) run.fail('order', `${target} got message ${number} with the key "${orderingKey}".`);
      if (ledger.timesStored(target, serial) > 1 || mayBeLate(account) || wasRerouted(account, target)) continue;
      const before = latest.get(`${target} ${key}`) ?? 0;
      if (serial < before) run.fail('order', `For the key ${key}, ${target} got ${before} before its first ${serial}.`);
      latest.set(`${target} ${key}`, serial);
    }
  });
}

/** Whatever the order of arrival, each key's row is that of its newest change. */
export function checkUpserts({ run, ledger }: Evidence): void {
  const tables = new Map<string, ChangeLog>();
  const newest = new Map<string, number>();

  run.on('stored', (target, arrivals) => {
    if (!ledger.sink(target)?.upsert) return;
    const changes = tables.get(target) ?? new ChangeLog(['key']);
    tables.set(target, changes);
    for (const { serial, columns = {} } of arrivals) {
      const account = ledger.ofOutput(serial);
      const output = account && ledger.outputs(account, target).find(({ value }) => value.serial === serial);
      const key = `${target} ${output?.value.key}`;
      const isNewest = serial >= (newest.get(key) ?? 0);
      if (isNewest) newest.set(key, serial);
      const tookEffect = changes.admit([columns as Row]).length > 0;
      if (tookEffect !== isNewest || columns._CHANGE_TYPE !== (output?.delete ? 'DELETE' : 'UPSERT'))
        run.fail('upserts', `After the change ${serial}, the row of ${key} is not that of its newest change.`);
    }
  });
}
