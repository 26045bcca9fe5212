import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { status } from '@grpc/grpc-js';
import { range, setUpLedger } from '../../support/streams.ts';

describe("an exactly-once table's write stream", { concurrency: 3 }, () => {
  for (const code of ['FAILED_PRECONDITION', 'INTERNAL', 'UNAVAILABLE']) {
    test(`is left if its appends keep failing with ${code}`, async (t) => {
      const ledger = await setUpLedger(t);
      const { faults, committed } = ledger.google.bigquery;
      const created = t.mock.method(committed, 'create');
      await ledger.publish(range(10));
      ledger.startWorker();
      await ledger.untilStored(10);
      faults.set({ fail: status[code], resource: created.mock.calls[0].result, containing: '"n":' });
      await ledger.publish(range(10, 10));
      await ledger.untilStored(20);
      assert.deepEqual([await ledger.stored(), committed.size], [range(20), 2]);
    });
  }

  for (const inBand of [true, undefined]) {
    test(`is kept while bad rows are found, if the refusal ${inBand ? 'is in the response' : 'ends the connection'}`, async (t) => {
      const ledger = await setUpLedger(t);
      const { faults, committed } = ledger.google.bigquery;
      faults.set({ fail: status.INVALID_ARGUMENT, containing: '"bad"', inBand });
      for (const from of [0, 500, 1000]) {
        await ledger.publish(range(333, from));
        await ledger.publish([from + 333], { bad: true });
        await ledger.publish(range(166, from + 334));
      }
      ledger.startWorker();
      await ledger.untilStored(1497);
      assert.deepEqual([await ledger.stored(), committed.size], [range(1500).filter((n) => n % 500 !== 333), 1]);
    });
  }
});
