// What the four subcommands share: which places and messages the options select, and how a failure is reported.
import { loadConfig } from '../../lib/config/load.ts';
import { describe, UserError } from '../../lib/errors.ts';
import type { ParkedMessage, ParkingPlace, Scan } from '../../lib/sources/parked.ts';
import { Sources } from '../../lib/sources/sources.ts';
import { createLog } from '../../lib/telemetry/log.ts';
import { choosePipelines, printable, progress } from '../../terminal/terminal.ts';
import { drained, print } from './output.ts';

export interface ParkedOptions {
  config?: string | undefined;
  pipeline?: string | undefined;
  reason?: string | undefined;
  id?: string | undefined;
  json?: boolean | undefined;
}

export interface Place {
  pipeline: string;
  parking: ParkingPlace;
}

const LABELS = { peek: 'Reading', replay: 'Replaying', delete: 'Deleting' };

export class Scope {
  readonly places: Place[];
  readonly errors: { pipeline: string; place: string; error: string }[] = [];
  readonly options: ParkedOptions;

  constructor(options: ParkedOptions, sources: Sources) {
    for (const name of ['reason', 'id'] as const) {
      if (options[name] === '')
        throw new UserError(`--${name} is empty. Give it a value, or leave it out to mean all.`);
    }
    const config = loadConfig(options.config);
    const pipelines = choosePipelines(config, options.pipeline);
    const log = createLog(process.stderr);
    this.options = options;
    this.places = pipelines.flatMap(([pipeline, settings]) =>
      sources
        .open(settings, log, { project: config.project, pipeline })
        .parkingPlaces()
        .map((parking) => ({ pipeline, parking })),
    );
  }

  get filtered(): boolean {
    return this.options.reason !== undefined || this.options.id !== undefined;
  }

  /**
   * Offers `pick` each message that the options match. A failure is reported and sets the exit code, and leaves the
   * other places to be scanned. `taken` is how many were replayed or deleted, even then.
   */
  async scan({ pipeline, parking }: Place, scan: Omit<Scan, 'progress'>, quiet = false) {
    const { reason, id } = this.options;
    const matches = (parked: ParkedMessage) =>
      (reason === undefined || parked.reason === reason) && (id === undefined || parked.message.id === id);
    const bar = quiet ? undefined : progress(`${LABELS[scan.action]} ${printable(parking.name)}`);
    let taken = 0;
    try {
      await parking
        .scan({
          action: scan.action,
          picksAll: Boolean(scan.picksAll) && !this.filtered,
          pick: (parked) => matches(parked) && scan.pick(parked),
          progress(counts) {
            taken = counts.taken;
            bar?.update(counts.read, counts.total);
            return drained();
          },
        })
        .finally(() => bar?.end());
      return { whole: true, taken };
    } catch (error) {
      this.errors.push({ pipeline, place: parking.name, error: describe(error) });
      fail(`${pipeline}: ${describe(error)}`);
      return { whole: false, taken };
    }
  }

  /** Says that nothing was found. For an id that is a failure, since whoever gives one expects it to be there. */
  foundNothing(): void {
    const { id, reason, json } = this.options;
    const where = this.errors.length > 0 ? ' in the places that could be read' : '';
    const why = reason === undefined ? '' : ` for the reason ${reason}`;
    if (id !== undefined)
      fail(`No message with the id ${id} is parked${why}${where}. \`millrace parked show\` gives ids.`);
    else if (!json && this.errors.length === 0) print(printable(`Nothing parked${why}.`));
  }

  printJson(result: object): void {
    print(JSON.stringify({ ...result, errors: this.errors }, null, 2));
  }
}

/** Unlike throwing, this lets standard output drain. */
export function fail(problem: string): void {
  console.error(printable(problem));
  process.exitCode = 1;
}

export async function inScope(options: ParkedOptions, work: (scope: Scope) => Promise<void>): Promise<void> {
  const sources = new Sources();
  try {
    await work(new Scope(options, sources));
  } finally {
    await sources.close();
  }
}
