// Finds the time and the rate in each row of a CSV file, whatever surrounds them.
import { CsvError, parse } from 'csv-parse/sync';
import { UserError } from '../../../lib/errors.ts';
import { FENCE_FAULT, findPasted, isFence, ZERO_WIDTH } from '../../../lib/text/pasted.ts';
import { isNumber, isValue, quote } from './cells.ts';

export interface Table {
  delimiter: string;
  /** What the header says that a numeric time counts. */
  unitSeconds: number | undefined;
  /** The words of the time's heading, in lower case. */
  timeName: string;
  rows: { line: number; time: string; rate: string }[];
}

interface Row {
  line: number;
  cells: string[];
}

/** The comma comes last, since it is also found inside numbers. */
const DELIMITERS = ['\t', ';', '|', ','];
/** The header and the first values are looked for in this many rows. */
const OPENING_ROWS = 50;
const EXAMPLE = 'a trace has the header "seconds,rate", then rows such as "60,1500"';

// Names are matched as lower-case words. Of each list, an earlier pattern is the better match.
const TIME_NAMES = [/^seconds?$/, /^(time ?stamp|date ?time|time|elapsed|offset|epoch|secs?|ts|t|s)\b/, /^date$/];
const RATE_NAMES = [/^rate$/, /\b(rate|[rqmt]ps|per (s|secs?|seconds?))\b/, /^value$/];
const UNITS: [RegExp, number][] = [
  [/\b(ms|millis|milliseconds?)\b/, 0.001],
  [/\b(mins?|minutes?)\b/, 60],
  [/\b(h|hours?)\b/, 3600],
];
const NOT_A_SECOND = /\b(count|total|rpm|per (ms?|mins?|minutes?|h|hours?|day|\d+))\b/;

const words = (cell = '') =>
  cell
    .replace(ZERO_WIDTH, '')
    .replace(/(?<=[a-z])(?=[A-Z])/g, ' ')
    .toLowerCase()
    .replaceAll('/', ' per ')
    .replace(/[^\p{L}\p{N}]+/gu, ' ')
    .trim();
const holdsData = ({ cells }: Row) => cells.filter(isValue).length >= 2;
/** Not `#N/A` or `####`, which are a spreadsheet's failed cells. */
const isComment = ({ cells }: Row) => /^#+( |[A-Z]?[a-z])/.test(cells[0] ?? '');

export function readTable(text: string, warn: (message: string) => void): Table {
  const declared = /^"?sep=(.)/i.exec(text)?.[1];
  const body = declared ? text.replace(/.*/, '') : text;
  const delimiter = declared ?? DELIMITERS.find((each) => fits(body, each)) ?? ',';
  const all = split(body, delimiter);
  if (all.length === 0) throw new UserError(`is empty; ${EXAMPLE}`);

  const { header, start } = findHeader(all.slice(0, OPENING_ROWS));
  const names = header?.cells.map(words) ?? [];
  const repeatsHeader = ({ cells }: Row) => cells.every((cell, index) => cell === header?.cells[index]);
  const rows = all.slice(start).filter((row) => !isComment(row) && !repeatsHeader(row));
  const { time, rate } = namedColumns(names) ?? unnamedColumns(header, rows, warn);
  for (const column of header ? [time, rate] : []) {
    const fault = `line ${header?.line}: the column ${quote(header?.cells[column] ?? '')}`;
    if (names[column] && names.lastIndexOf(names[column]) !== column) {
      throw new UserError(`${fault} is there twice; keep one`);
    }
    if (column === rate && NOT_A_SECOND.test(names[column] ?? '')) {
      throw new UserError(`${fault} does not seem to hold messages a second; convert it, and name it "rate"`);
    }
  }
  const date = names[time] === 'time' ? names.indexOf('date') : -1;
  const width = header?.cells.length ?? Math.max(time, rate) + 1;
  return {
    delimiter,
    unitSeconds: UNITS.find(([pattern]) => pattern.test(names[time] ?? ''))?.[1],
    timeName: names[time] ?? '',
    rows: rows.map(({ line, cells }) => {
      if (isFence(cells.join())) throw new UserError(`line ${line}: ${FENCE_FAULT}`);
      refusePasted(line, [cells[date], cells[time], cells[rate]]);
      if (cells.slice(width).some((cell) => isNumber(cell.replace(ZERO_WIDTH, '')))) {
        const fix = 'name every column in a header, and put quotes around a number that has a comma';
        throw new UserError(`line ${line}: has more numbers than expected; ${fix}`);
      }
      return { line, time: `${cells[date] ?? ''} ${cells[time] ?? ''}`.trim(), rate: cells[rate] ?? '' };
    }),
  };
}

/** Whether a row would be a time and a rate, but for pasted quotes, spaces or delimiters. */
function hidesData({ cells }: Row): boolean {
  const text = cells.join('\t');
  const plain = text
    .replace(ZERO_WIDTH, '')
    .replace(/[“”„‘’]/g, '')
    .normalize('NFKC');
  return findPasted(text) !== undefined && plain.split(/ *[\t;|,] */).filter(isValue).length >= 2;
}

/** Some such characters belong in a value, as between its thousands. A lone dash is a spreadsheet's empty cell. */
function refusePasted(line: number, cells: (string | undefined)[]): void {
  for (const cell of cells) {
    const found = cell && findPasted(cell);
    if (found && !isValue(cell) && !/^\p{Pd}$/u.test(cell)) {
      throw new UserError(`line ${line}: ${quote(cell)} has ${found.name}; ${found.fix}`);
    }
  }
}

function fits(text: string, delimiter: string): boolean {
  try {
    const opening = split(text.slice(0, 65_536), delimiter, OPENING_ROWS);
    return opening.some((row) => holdsData(row) || (!isComment(row) && namedColumns(row.cells.map(words))));
  } catch {
    return false;
  }
}

/** Leaves out empty rows, and the empty cells at the end of a row. */
function split(text: string, delimiter: string, to?: number): Row[] {
  const rows: Row[] = [];
  try {
    parse(text, {
      delimiter,
      to: to ?? null,
      ltrim: true,
      relax_column_count: true,
      relax_quotes: true,
      skip_empty_lines: true,
      skip_records_with_empty_values: true,
      on_record(record: string[], { lines }) {
        // The parser leaves the quotes on a cell that has a space after them.
        const cells = record.map((cell) => cell.trim().replace(/^"(.*)"$/, '$1'));
        rows.push({ line: lines, cells: cells.slice(0, cells.findLastIndex(Boolean) + 1) });
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new UserError(`line ${(rows.at(-1)?.line ?? 0) + 1}: a quote opens here or just below; close it`);
  }
  return rows;
}

/** Passes over titles, but never over a row that might be faulty data. */
function findHeader(opening: Row[]): { header: Row | undefined; start: number } {
  const data = opening.findIndex(holdsData);
  const above = data < 0 ? opening : opening.slice(0, data);
  const named = above.findLastIndex(({ cells }) => namedColumns(cells.map(words)));
  if (named >= 0) return { header: opening[named], start: named + 1 };
  const start = opening.findIndex((row) => !isComment(row) && (row.cells.some(isValue) || hidesData(row)));
  if (start < 0) throw new UserError(`line ${opening[0]?.line}: no times and rates start here; ${EXAMPLE}`);
  const before = opening[start - 1];
  return { header: before && before.cells.length > 1 && !isComment(before) ? before : undefined, start };
}

function namedColumns(names: string[]): { time: number; rate: number } | undefined {
  const find = (patterns: RegExp[], taken?: number) =>
    patterns.map((pattern) => names.findIndex((name, at) => at !== taken && pattern.test(name))).find((at) => at >= 0);
  const rate = find(RATE_NAMES);
  const time = find([...TIME_NAMES, ...UNITS.map(([pattern]) => pattern)], rate);
  return time === undefined || rate === undefined ? undefined : { time, rate };
}

function unnamedColumns(header: Row | undefined, [first]: Row[], warn: (message: string) => void) {
  const start = Math.max(0, (header ?? first)?.cells.findIndex(Boolean) ?? 0);
  if (!header) return { time: start, rate: start + 1 };
  if (header.cells.length > start + 2) {
    throw new UserError(`line ${header.line}: cannot tell which columns to read; name them "seconds" and "rate"`);
  }
  const [left, right] = header.cells.slice(start).map(words);
  const swapped = RATE_NAMES[1]?.test(left ?? '') || TIME_NAMES.some((pattern) => pattern.test(right ?? ''));
  const [time, rate] = swapped ? [start + 1, start] : [start, start + 1];
  const name = (column: number) => quote(header.cells[column] ?? '');
  warn(`took ${name(time)} as the time and ${name(rate)} as messages a second`);
  return { time, rate };
}
