// Where in a message a value is, as a column's `from` or a topic's `ordering_key` says.

import { type Fields, isContainer, UNREAD_BYTES, type Value } from './value.ts';

export interface Step {
  key: string;
  /** In lower case, unless only the exact key will do. */
  folded: string | undefined;
  /** Set if the key can also be a position in an array. */
  index: number | undefined;
}

export interface Path {
  /** `either` is `headers.NAME`, which means the message's headers only if the body has no such field. */
  root: 'body' | 'headers' | 'either';
  steps: Step[];
}

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
const STEP = new RegExp(String.raw`\.?\[(\d+|${QUOTED})\]|\.(${QUOTED}|[^.[\]"'][^.[\]]*)`, 'y');
const ROOT = /^\$(headers)?(?=$|[.[])/;
const FEW_KEYS = 8;

function step(key: string): Step {
  return { key, folded: key.toLowerCase(), index: /^\d+$/.test(key) ? Number(key) : undefined };
}

/** The path of a column without `from`, whose name is one key whatever it holds. */
export function pathTo(key: string): Path {
  return { root: 'body', steps: [step(key)] };
}

export function parsePath(text: string): Path | { error: string } {
  const root = ROOT.exec(text);
  const rest = root ? text.slice(root[0].length) : `.${text}`;
  const steps: Step[] = [];
  for (STEP.lastIndex = 0; STEP.lastIndex < rest.length; ) {
    const match = STEP.exec(rest);
    if (!match)
      return { error: 'must be a path such as reading.temp, items[0].sku, a["key.with.dots"] or $headers.id' };
    const key = match[1] ?? match[2] ?? '';
    steps.push(step(/^["']/.test(key) ? key.slice(1, -1).replace(/\\(.)/g, '$1') : key));
  }
  if (root) return { root: root[1] ? 'headers' : 'body', steps };
  return { root: steps.length > 1 && steps[0]?.key === 'headers' ? 'either' : 'body', steps };
}

/** Looks up keys in one message. It folds a large object's keys once, however many columns miss in it. */
export class Finder {
  #folded: Map<Fields, Map<string, string>> | undefined;

  /** What the last path led into and could not read, if anything. */
  blockedBy: string | Fields | undefined;

  follow(start: Value | undefined, steps: readonly Step[]): Value | undefined {
    let value = start;
    this.blockedBy = undefined;
    for (const each of steps) {
      if (!isContainer(value)) {
        if (typeof value === 'string') this.blockedBy = value;
        return undefined;
      }
      if (Array.isArray(value)) {
        value = each.index === undefined ? undefined : value[each.index];
      } else {
        const key = this.keyIn(value, each);
        if (key === undefined && UNREAD_BYTES in value) this.blockedBy = value;
        value = key === undefined ? undefined : value[key];
      }
    }
    return value;
  }

  /** The exact key, or else the first that differs only in letter case. */
  keyIn(fields: Fields, { key, folded }: Step): string | undefined {
    if (Object.hasOwn(fields, key)) return key;
    if (folded === undefined) return undefined;
    let keys = this.#folded?.get(fields);
    if (!keys) {
      const own = Object.keys(fields);
      // A Map for each of 500,000 small objects would take several times the memory of the body's value.
      if (own.length <= FEW_KEYS) return own.find((each) => each.toLowerCase() === folded);
      keys = new Map();
      for (const each of own.reverse()) keys.set(each.toLowerCase(), each);
      this.#folded ??= new Map();
      this.#folded.set(fields, keys);
    }
    return keys.get(folded);
  }
}
