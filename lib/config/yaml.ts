import {
  type Document,
  type ErrorCode,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import { FENCE_FAULT, isFence, type Pasted } from '../text/pasted.ts';
import { EXTENSION_KEY, findWritten, unusedParts } from './anchors.ts';
import { configError, type Fault, isMap as isSection, type Path } from './faults.ts';
import { type Finding, findPastedText, likelyCause } from './pasted.ts';

/** Enough for every pipeline to share settings; too few for aliases of aliases to exhaust memory. */
const MAX_ALIASES = 10_000;

// The library's own messages quote the source, which may hold a password.
const SYNTAX_FAULTS: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: 'is indented with a tab; use spaces',
  BAD_INDENT: 'is indented wrongly, or follows a { or [ that is not closed',
  BLOCK_AS_IMPLICIT_KEY: 'check the indentation here and on the next line, and quote a value that contains ": "',
  MULTILINE_IMPLICIT_KEY: 'a key needs a colon and a space after it',
  MISSING_CHAR: 'a quote, bracket, comma, colon or space is missing, or the indentation is uneven',
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts an escape; use single quotes',
  BAD_SCALAR_START: 'a value that starts with this character needs quotes',
  TAG_RESOLVE_FAILED: 'a value that starts with ! needs quotes',
  MULTIPLE_DOCS: 'a second document starts here; remove the ---',
  RESOURCE_EXHAUSTION: 'is nested too deeply',
};

interface Inspection {
  document: Document;
  /** Faults after which the parsed data cannot be trusted, so the schema is not applied to it. */
  broken: Finding[];
  faults: Fault[];
  at(offset: number | undefined): string;
  isUnused(offset: number): boolean;
}

export interface Yaml {
  /** Without the top-level `x-` keys. What their anchors hold is wherever an alias has put it. */
  data: unknown;
  /** The lesser faults, to be reported together with the schema's. */
  faults: Fault[];
  /** Adds what the path does not show: the line of an anchor, or a character that cannot be seen. */
  locate(fault: Fault): Fault;
}

/** Parses YAML, and throws if it cannot. */
export function readYaml(text: string, label: string): Yaml {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, {
    lineCounter,
    merge: true,
    prettyErrors: false,
    resolveKnownTags: false,
    // Found below instead, where the key can be named.
    uniqueKeys: false,
    // Warnings would go to stderr with the source in them.
    logLevel: 'error',
  });
  const at = (offset = 0) => {
    const { line, col } = lineCounter.linePos(offset);
    return `line ${line}, column ${col}`;
  };

  const cause = (start: number, found: Pasted | undefined) =>
    found ? ` (the likely cause is ${found.name} at ${at(start + found.index)})` : '';
  const refuse = (findings: Finding[]) =>
    configError(
      label,
      findings.map(({ offset, message }) => ({ path: [], message: `${at(offset)}: ${message}` })),
    );
  function explained({ offset, message }: Finding): Finding {
    const { line, col } = lineCounter.linePos(offset);
    const start = offset - col + 1;
    const source = text.slice(start, lineCounter.lineStarts[line]);
    if (isFence(source)) return { offset: start, message: FENCE_FAULT };
    return { offset, message: message + cause(start, likelyCause(source)) };
  }

  // These go first, since the parser's words for what follows from them would only mislead.
  const pasted = findPastedText(text, document);
  if (pasted.length > 0) throw refuse(pasted);
  const errors = [...document.errors, ...document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED')];
  if (errors.length > 0) throw refuse(syntaxFaults(text, document, errors, lineCounter).map(explained));

  const inspection: Inspection = { document, broken: [], faults: [], at, isUnused: unusedParts(document) };
  inspect(document.contents, [], [], inspection);
  if (inspection.broken.length > 0) throw refuse(inspection.broken.map(explained));

  return {
    data: toData(document, label),
    faults: inspection.faults,
    locate(fault) {
      const { key, value, shared } = findWritten(document, fault.path) ?? {};
      const name = fault.path.findLast((step) => typeof step === 'string');
      const notes = [key, value].filter(isScalar).map((scalar) => {
        const [start = 0, end = 0] = scalar.range ?? [];
        return cause(start, likelyCause(text.slice(start, end), scalar === value ? name : ''));
      });
      const start = [key, value].find(isNode)?.range?.[0];
      if (shared) notes.push(` (from the anchor, at line ${lineCounter.linePos(start ?? 0).line})`);
      return { ...fault, message: fault.message + (notes.find(Boolean) ?? '') };
    },
  };
}

function toData(document: Document, label: string): unknown {
  try {
    const data: unknown = document.toJS({ maxAliasCount: MAX_ALIASES });
    return isSection(data)
      ? Object.fromEntries(Object.entries(data).filter(([key]) => !EXTENSION_KEY.test(key)))
      : data;
  } catch {
    const message = 'its aliases expand too far, or a << merges what is not a section; write the settings out';
    throw configError(label, [{ path: [], message }]);
  }
}

/** The parser reports a quote that is not closed where it gave up, which may be many lines after the mistake. */
function offsetOf({ pos: [end], message }: YAMLError, document: Document): number {
  let offset = end;
  if (message.startsWith('Missing closing')) {
    visit(document, {
      Scalar(_, { range }) {
        if (range?.[1] === end) offset = range[0];
      },
    });
  }
  return offset;
}

function syntaxFaults(text: string, document: Document, errors: YAMLError[], lineCounter: LineCounter): Finding[] {
  const unquotedVariable = ({ pos: [offset] }: YAMLError) => text.startsWith('${', offset - 1);
  // After a tab or an unquoted variable, the parser also reports later lines that are fine, so only these are shown.
  const causes = errors.filter((error) => error.code === 'TAB_AS_INDENT' || unquotedVariable(error));
  const byLine = new Map<number, Finding>();
  for (const error of causes.length > 0 ? causes : errors) {
    const offset = offsetOf(error, document);
    const { line } = lineCounter.linePos(offset);
    const fix = unquotedVariable(error)
      ? 'inside { } or [ ], a value with ${NAME} needs quotes: "${NAME}"'
      : (SYNTAX_FAULTS[error.code] ?? 'is not valid YAML; check the indentation, quotes and brackets');
    if (!byLine.has(line)) byLine.set(line, { offset, message: fix });
  }
  return [...byLine.values()];
}

function inspect(node: unknown, path: Path, parents: unknown[], inspection: Inspection): void {
  const { document, broken } = inspection;
  if (isAlias(node)) {
    const target = node.resolve(document);
    if (!target || parents.includes(target)) {
      const message = 'this alias needs an anchor that ends before it; if it is text, quote it';
      broken.push({ offset: node.range?.[0] ?? 0, message });
    }
  } else if (isSeq(node)) {
    for (const [index, item] of node.items.entries()) inspect(item, [...path, index], [...parents, node], inspection);
  } else if (isMap(node)) {
    inspectMap(node, path, [...parents, node], inspection);
  }
}

function inspectMap(map: YAMLMap, path: Path, parents: unknown[], inspection: Inspection): void {
  const { broken, at, isUnused } = inspection;
  const faults = isUnused(map.range?.[0] ?? 0) ? [] : inspection.faults;
  const seen = new Set<string>();
  for (const { key, value } of map.items) {
    const offset = (isNode(key) ? key : map).range?.[0] ?? 0;
    const fail = (message: string) => broken.push({ offset, message });
    // In { }, a comma in a password starts a new key, so this key may be part of a password and is not shown.
    if (!isScalar(key) || value === null) {
      fail('expected "key: value"; put a space after the colon, and quote a value that has a comma or braces');
      continue;
    }
    const name = key.source ?? String(key.value);
    // JavaScript objects cannot hold this key, and zod passes over it.
    if (name === '__proto__') fail('__proto__ cannot be a key; rename it');

    const here = [...path, name];
    const merges = name === '<<' && key.type === 'PLAIN';
    if (seen.has(name)) faults.push({ path: here, message: `is given again at ${at(offset)}; keep one` });
    seen.add(name);
    if (!merges && typeof key.value !== 'string') {
      faults.push({ path: here, message: 'YAML does not read this key as text; put it in quotes' });
    }
    inspect(value, merges ? path : here, parents, inspection);
  }
}
