// The map at the end of a bundle, which leads from its lines to the user's.

export const MAP_COMMENT = '//# sourceMappingURL=data:application/json;base64,';

export interface SourceMap {
  /** The names of the user's files, with no folders. A package's file has an empty one. */
  sources: string[];
  mappings: string;
}

/** Lines and columns count from 1, as in a stack. */
export interface Place {
  file: string;
  line: number;
  column: number;
}

const DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/';

/**
 * Node's own `SourceMap` holds an array for each mapping, and for a large file those would fill the heap. This reads the
 * text again for each place that it is asked about, and remembers the answer.
 */
export class Places {
  readonly #encoded: string;
  #map: SourceMap | undefined;
  readonly #known = new Map<string, Place | undefined>();

  constructor(code: string) {
    this.#encoded = code.slice(code.lastIndexOf(MAP_COMMENT) + MAP_COMMENT.length);
  }

  /** Where a place in the bundle came from, if that is one of the user's files. With no column, the end of the line. */
  at(line: number, column = Infinity): Place | undefined {
    const key = `${line}:${column}`;
    if (!this.#known.has(key)) this.#known.set(key, this.#find(line, column));
    return this.#known.get(key);
  }

  /** https://tc39.es/ecma426/#sec-mappings. Each field of a segment is a step from the same field of the one before. */
  #find(line: number, column: number): Place | undefined {
    this.#map ??= JSON.parse(Buffer.from(this.#encoded, 'base64').toString()) as SourceMap;
    const { sources, mappings } = this.#map;
    // The column in the bundle, then the file, line and column in the source, then a name.
    const fields = new Int32Array(5);
    let found: Place | undefined;
    let [at, field, value, shift] = [1, 0, 0, 0];
    for (let index = 0; index <= mappings.length && at <= line; index++) {
      const character = mappings[index] ?? ';';
      if (character === ',' || character === ';') {
        if (at === line && field > 0) {
          const [start = 0, source = 0, sourceLine = 0, sourceColumn = 0] = fields;
          if (start >= column) break;
          const file = sources[source];
          found = file ? { file, line: sourceLine + 1, column: sourceColumn + 1 } : undefined;
        }
        field = 0;
        if (character === ';') [at, fields[0]] = [at + 1, 0];
        continue;
      }
      // Five bits at a time. The sixth says that more follow, and the lowest of them all is the sign.
      const digit = DIGITS.indexOf(character);
      value |= (digit & 31) << shift;
      shift += 5;
      if (digit & 32) continue;
      fields[field] = (fields[field] ?? 0) + (value & 1 ? -(value >>> 1) : value >>> 1);
      field++;
      value = shift = 0;
    }
    return found;
  }
}
