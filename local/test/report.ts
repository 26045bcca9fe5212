// The results for a person, within the terminal's width.
import type { PipelineConfig } from '../../lib/config/schema.ts';
import { sinksOf } from '../../lib/sinks/index.ts';
import { clip, counted, fitTable, printable } from '../../terminal/terminal.ts';
import { cellsOf, mainColumns } from '../preview/cells.ts';
import type { Preview } from '../preview/sinks.ts';
import type { Result } from './run.ts';

const SHOWN = 10;
const FATES = {
  delivered: 'delivered',
  dropped: 'dropped by the transform',
  unwanted: 'wanted by no sink',
  parked: 'parked',
};

function firstRows(heading: string[], rows: string[][]): string[] {
  const more = rows.length > SHOWN ? [`(and ${(rows.length - SHOWN).toLocaleString('en')} more)`] : [];
  return [fitTable([heading, ...rows.slice(0, SHOWN)]), ...more];
}

function sinkSection(title: string, outputs: { place: string; preview: Preview }[]): string[] {
  const first = outputs[0]?.preview;
  if (!first) return ['', clip(`${title}: nothing`)];
  const names = mainColumns(first);
  const rows = outputs.map(({ place, preview }, index) => {
    const cells = index < SHOWN ? cellsOf(preview) : undefined;
    return [place, ...names.map((name) => cells?.get(name) ?? '')];
  });
  const lines = [
    '',
    clip(`${title}: ${counted(outputs.length, 'row' in first ? 'row' : 'message')}`),
    ...firstRows(['line', ...names], rows),
  ];

  const errors = outputs.flatMap(({ place, preview }) =>
    Object.entries('row' in preview ? preview.errors : {}).map(([column, why]) => ({
      place,
      column: column.replace(/\[\d+\]/g, '[]'),
      why,
    })),
  );
  const byColumn = [...Map.groupBy(errors, ({ column }) => column)].map(([column, all]) => [
    column,
    `${all.length}`,
    all[0]?.place ?? '',
    all[0]?.why ?? '',
  ]);
  if (errors.length > 0)
    lines.push('', 'Conversion errors:', ...firstRows(['column', 'rows', 'line', 'first error'], byColumn));

  const leftovers = Map.groupBy(
    outputs.flatMap(({ preview }) => ('row' in preview ? preview.leftovers : [])),
    (path) => path,
  );
  const commonest = [...leftovers].sort(([, a], [, b]) => b.length - a.length).map(([path]) => path);
  if (commonest.length > 0)
    lines.push(clip(`No column takes ${counted(commonest.length, 'field')}: ${commonest.join(', ')}`));
  return lines;
}

export function pipelineReport(name: string, settings: PipelineConfig, results: readonly Result[]): string[] {
  const fates = Object.entries(FATES).flatMap(([fate, words]) => {
    const count = results.filter((result) => result.fate === fate).length;
    return count > 0 ? `${count.toLocaleString('en')} ${words}` : [];
  });
  const heading = clip(
    `${name}: ${counted(results.length, 'message')}${fates.length > 0 ? `: ${fates.join(', ')}` : ''}.`,
  );
  if (results.length === 0) return [heading];
  const sections = sinksOf(settings).flatMap(({ name: sink }) => {
    const outputs = results.flatMap(({ sample: { place }, outputs }) =>
      outputs.flatMap((each) => (each.sink === sink ? { place, preview: each.preview } : [])),
    );
    return sinkSection(`${name} → ${sink}`, outputs);
  });
  const parked = results.flatMap(({ sample, parking }) =>
    parking ? [[sample.place, parking.reason, parking.detail]] : [],
  );
  return [
    heading,
    ...sections,
    ...(parked.length > 0 ? ['', 'Parked:', ...firstRows(['line', 'reason', 'detail'], parked)] : []),
  ];
}

/** One message, with nothing left out. */
export function fullReport({ pipeline, sample, fate, parking, outputs }: Result): string[] {
  const lines = outputs.flatMap(({ sink, preview }) => {
    const cells = [...cellsOf(preview)].filter(([, text]) => text !== 'NULL');
    const width = Math.max(...cells.map(([name]) => name.length));
    const leftovers =
      'row' in preview && preview.leftovers.length > 0 ? [`  No column takes: ${preview.leftovers.join(', ')}`] : [];
    return [
      '',
      `${pipeline} → ${sink}`,
      ...cells.map(([name, text]) => `  ${name.padEnd(width)}  ${text}`),
      ...leftovers,
    ];
  });
  const why = parking ? ` (${parking.reason}): ${parking.detail}` : '.';
  return [`${pipeline}: line ${sample.place} was ${FATES[fate]}${why}`, ...lines].map(printable);
}
