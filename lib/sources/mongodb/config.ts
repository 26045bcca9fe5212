import * as z from 'zod';
import { type Fault, type Path, showPath, textsOf } from '../../config/faults.ts';
import type { Section } from '../../config/kind.ts';
import { oneOrList, prefetch, seconds, tls } from '../../config/parts.ts';
import { decodes, escapeFault, urlOf } from '../../config/urls.ts';
import { overlap } from '../../pipeline/routing-keys.ts';
import { createClient, InvalidUrl } from './driver.ts';

/** A connection string may list several hosts, so `URL` cannot parse it whole. */
function urlFault(text: string): string | undefined {
  const rest = /^mongodb(?:\+srv)?:\/\/(.*)$/s.exec(text)?.[1];
  if (rest === undefined) return 'must start with mongodb:// or mongodb+srv://';
  if (/[,;\s]mongodb(\+srv)?:\/\/|^(.*@)?[\w.-]+(:\d+)?(,[^@/?;\s]*)?[;\s]+\w[^@]*$/s.test(rest)) {
    return 'must list its hosts in one URL, with only commas between them: mongodb://user:password@host:port,host:port';
  }
  const unescaped = escapeFault(rest);
  if (unescaped) return unescaped;
  const login = rest.slice(0, Math.max(0, rest.lastIndexOf('@')));
  if (/[@[\]]|:.*:/.test(login)) return 'has an unescaped @, :, [ or ] in its password; write %40, %3A, %5B or %5D';
  if (!decodes(rest)) return 'has a % that is not an escape; write %25';
  const hosts = rest.slice(rest.lastIndexOf('@') + 1).replace(/[/?].*/, '');
  const valid = hosts.split(',').every((host) => URL.parse(`mongodb://${host}`)?.hostname);
  return valid
    ? undefined
    : 'is not a valid URL; check the hosts and ports in mongodb://user:password@host:port,host:port';
}

const mongodbUrl = urlOf(urlFault);

const database = z
  .string()
  .regex(/^[^/\\. "$*<>:|?\0]{1,63}$/, 'must be 1 to 63 characters, with no space and none of / \\ . " $ * < > : | ?');

// With the database's name and ".workers", this stays within the 235 bytes that a sharded collection may have.
const collection = z
  .string()
  .regex(/^[^$\0.]([^$\0]*[^$\0.])?$/, 'must be a name with no $ in it, and no dot at either end')
  .refine((name) => !name.includes('..'), 'must not have two dots in a row')
  .refine((name) => !name.startsWith('system.'), 'must not start with "system.", which MongoDB reserves')
  .refine((name) => Buffer.byteLength(name) <= 160, 'must be at most 160 bytes long');

const WRITE_CONCERN = 'must be majority, or a number of members from 1 to 50';

export const mongodb = z
  .strictObject({
    url: mongodbUrl.describe('A `mongodb://` or `mongodb+srv://` connection string.'),
    database: database.describe('The database that has the collection.'),
    collection: collection.default('messages').describe('The collection that producers write to.'),
    queue: oneOrList(z.string().min(1, 'must not be empty')).describe(
      "The values of the documents' `queue` field to consume: names, or topic patterns such as `order.#`.",
    ),
    prefetch,
    lease_seconds: seconds
      .min(1)
      .default(30)
      .describe("How long a dead worker's messages wait before another takes them. A live one extends its leases."),
    write_concern: z
      .union([z.literal('majority'), z.int().min(1, WRITE_CONCERN).max(50, WRITE_CONCERN)], WRITE_CONCERN)
      .default('majority')
      .describe('How many members must confirm a claim, a delete or a send. Parking always waits for a majority.'),
    tls: tls.optional().describe('Turns TLS on, with a private CA or a client certificate.'),
  })
  .describe('Take the messages from a MongoDB collection.');

export type MongodbConfig = z.output<typeof mongodb>;

export function* mongodbFaults(sections: readonly Section[]): Generator<Fault> {
  const earlier: { place: string; queues: string[]; path: Path }[] = [];
  for (const { data, path: section } of sections) {
    yield* connectionFaults(data, section);
    // Within one pipeline, patterns may overlap, since every message still goes to the same sinks.
    const { url, database, collection = 'messages', queue } = data;
    const place = JSON.stringify([String(url).replace(/^.*(@|:\/\/)|\?.*/g, ''), database, collection]);
    const queues = textsOf(queue);
    const path = [...section, 'queue'];
    const overlapsOurs = (theirs: string) => queues.some((ours) => overlap(ours, theirs));
    const other = earlier.find((each) => each.place === place && each.queues.some(overlapsOurs));
    if (other) {
      const message = `overlaps ${showPath(other.path)}, so the two would split messages; give each queue to one pipeline`;
      yield { path, message };
    }
    earlier.push({ place, queues, path });
  }
}

function* connectionFaults({ url, tls }: Record<string, unknown>, path: Path): Generator<Fault> {
  if (tls !== undefined && /[?&](tls|ssl)=false/i.test(String(url))) {
    yield { path: [...path, 'tls'], message: 'has no effect with tls=false in the URL; remove one of the two' };
  }
  // Only the driver knows its options and the rules for an SRV name. It is slow to load, so a plain URL skips this.
  if (typeof url !== 'string' || !/\?|\+srv:/.test(url) || !mongodbUrl.safeParse(url).success) return;
  try {
    createClient(url);
  } catch (error) {
    if (!(error instanceof InvalidUrl)) throw error;
    yield { path: [...path, 'url'], message: `is not valid: ${error.fix}` };
  }
}
