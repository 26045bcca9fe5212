// Turns a trace file into the number of messages that arrive in each second.

import { codeOf, UserError } from '../../../lib/errors.ts';
import { decoderFor, readFault, readStart, tidyText } from '../../../lib/text/files.ts';
import { isNumber, quote, readClock, readNumber, readTimestamp } from './cells.ts';
import { readTable, type Table } from './table.ts';

const MAX_MEGABYTES = 5;
/** Two days of a row a second. */
const MAX_LINES = 200_000;
const MAX_DAYS = 31;
const MAX_RATE = 1e9;
/** As seconds since 1970 this is in the year 5138, and as milliseconds in 1973. */
const EPOCH_MILLISECONDS = 1e11;

export interface Trace {
  arrivals: Float64Array;
  /** What had to be assumed. */
  warnings: string[];
}

export function readTrace(file: string): Trace {
  if (file === '') throw new UserError('--trace is empty; give it the path of a CSV file');
  try {
    const { arrivals, warnings } = parseTrace(readStart(file, MAX_MEGABYTES * 2 ** 20 + 1));
    return { arrivals, warnings: warnings.map((warning) => `${file}: ${warning}`) };
  } catch (error) {
    throw codeOf(error) ? new UserError(`${file}: ${readFault(error)}`, { cause: error }) : error;
  }
}

export function parseTrace(bytes: Buffer): Trace {
  if (bytes.length > MAX_MEGABYTES * 2 ** 20) {
    throw new UserError(`is larger than ${MAX_MEGABYTES} MB; use fewer rows, such as one a minute`);
  }
  // Excel's plain CSV is in a local code page, which agrees with UTF-8 on digits. So invalid bytes are allowed in titles
  // and notes, which are not read, and `readSteps` refuses them in a time or a rate.
  const text = tidyText(decoderFor(bytes, false).decode(bytes));
  if (text.includes('\0')) throw new UserError(`is not CSV text; ${SAVE_AS}`);
  if (text.trimEnd().split('\n', MAX_LINES + 1).length > MAX_LINES) {
    throw new UserError(`has more than ${MAX_LINES.toLocaleString('en')} lines; use fewer rows, such as one a minute`);
  }
  const warnings = new Set<string>();
  const warn = (message: string) => warnings.add(message);
  const steps = readSteps(readTable(text, warn), warn);
  return { arrivals: spread(steps), warnings: [...warnings] };
}

interface Step {
  line: number;
  /** Seconds from the first row. */
  time: number;
  rate: number;
}

function readSteps(table: Table, warn: (message: string) => void): Step[] {
  const number = numberReader(table, warn);
  // The first row sets the form, since a clock time among timestamps would be decades away.
  const first = table.rows[0]?.time ?? '';
  const form = [readClock, readTimestamp].find((read) => read(first) !== undefined);
  const unit = table.unitSeconds ?? ((readNumber(first).point ?? 0) >= EPOCH_MILLISECONDS ? 0.001 : 1);
  const forms = form || isNumber(first) ? "in the first row's form" : 'as seconds, 09:30:00 or 2025-01-31T09:30:00Z';
  const steps: Step[] = [];
  let origin: number | undefined;
  for (const { line, ...cells } of table.rows) {
    const fault = (column: 'time' | 'rate', text: string) =>
      new UserError(`line ${line}: the ${column} ${cells[column] ? `${quote(cells[column])} ${text}` : MISSING}`);
    for (const column of ['time', 'rate'] as const) {
      if (cells[column].includes('\uFFFD')) throw fault(column, `is not UTF-8 text; ${SAVE_AS}`);
    }
    const moment = form ? form(cells.time) : number(cells.time, line);
    if (moment === undefined || !Number.isFinite(moment)) throw fault('time', `cannot be read; write it ${forms}`);
    if (moment < 0) throw fault('time', 'is negative; count from 0 or later');
    origin ??= moment;
    // Milliseconds are fine enough, and rounding to them keeps whole seconds whole.
    const time = Math.round((moment - origin) * (form ? 1 : unit) * 1000) / 1000;
    const previous = steps.at(-1);
    if (!form && unit === 1 && steps.length === 1 && isSerialDate(origin, moment, table.timeName)) {
      throw fault('time', "looks like a spreadsheet's day number; format it as 2025-01-31 09:30:00, or count from 0");
    }
    if (previous?.time === time) throw fault('time', `repeats line ${previous.line}; keep one row for each time`);
    if (previous && time < previous.time) {
      throw fault('time', `is before that of line ${previous.line}; sort the rows by time, oldest first`);
    }
    if (time > MAX_DAYS * 86_400) throw fault('time', `is over ${MAX_DAYS} days from the start; ${SHORTEN}`);

    const rate = number(cells.rate, line);
    if (rate === undefined) throw fault('rate', 'is not a number; give messages a second, with no unit');
    if (rate < 0) throw fault('rate', 'is negative; give 0 or more');
    if (rate > MAX_RATE) throw fault('rate', 'is over a billion messages a second; check the column');
    steps.push({ line, time, rate });
  }
  return steps;
}

/** A spreadsheet's date that has lost its format counts days from 1900. These are the years 2000 to 2099. */
function isSerialDate(first: number, second: number, heading: string): boolean {
  if (first < 36_526 || first >= 73_051 || second <= first || /\b(s|secs?|seconds?)\b/.test(heading)) return false;
  // Whole numbers of this size may as well be seconds since midnight, so only their heading can tell.
  return second - first < 1 || /^(date|day)/.test(heading);
}

const MISSING = 'is missing; give a time and a rate, separated by a comma, or remove the row';
const SAVE_AS = 'save it as "CSV UTF-8"';
const SHORTEN = 'shorten the trace, or check that its times are in seconds';

/** 1,234 and 1.234 each have two meanings. The file's other numbers settle which, or else its delimiter may. */
function numberReader({ rows, delimiter }: Table, warn: (message: string) => void) {
  let marks: Set<'point' | 'comma'> | undefined;
  const findMarks = () =>
    new Set(
      rows
        .flatMap(({ time, rate }) => [readNumber(time), readNumber(rate)])
        .filter(({ point, comma }) => (point === undefined) !== (comma === undefined))
        .map(({ point }) => (point === undefined ? 'comma' : 'point')),
    );
  return (cell: string, line: number): number | undefined => {
    const { point, comma } = readNumber(cell);
    if (point === undefined || comma === undefined || point === comma) return point ?? comma;
    marks ??= findMarks();
    if (marks.size === 1) return marks.has('point') ? point : comma;
    // Spreadsheets that write decimal commas separate cells with semicolons.
    if (marks.size === 0 && delimiter === ',') {
      if (cell.includes(',')) warn('took the commas in numbers as thousands separators');
      return point;
    }
    const fix = 'save the numbers with no thousands separator, and not with exactly three decimals';
    throw new UserError(`line ${line}: ${quote(cell)} could be ${point} or ${comma}; ${fix}`);
  };
}

function spread(steps: Step[]): Float64Array {
  const [before, last] = steps.slice(-2);
  if (!before || !last) throw new UserError('needs at least two rows of values, to show how long a rate holds');
  const end = Math.round((2 * last.time - before.time) * 1000) / 1000;
  if (end > MAX_DAYS * 86_400) {
    throw new UserError(`line ${last.line}: this row ends over ${MAX_DAYS} days from the start; ${SHORTEN}`);
  }
  const arrivals = new Float64Array(Math.ceil(end));
  for (const [index, { time, rate }] of steps.entries()) {
    const until = steps[index + 1]?.time ?? end;
    for (let second = Math.floor(time); second < until; second++) {
      arrivals[second] = (arrivals[second] ?? 0) + rate * (Math.min(until, second + 1) - Math.max(time, second));
    }
  }
  return arrivals;
}
