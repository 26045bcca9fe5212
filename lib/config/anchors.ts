// Top-level keys that only hold anchors, and the way from a setting back to where it is written.
import { type Document, isAlias, isMap, isNode, isScalar, isSeq, type Node, type Pair, visit } from 'yaml';
import type { Path } from './faults.ts';

/** As in Compose. */
export const EXTENSION_KEY = /^x-/;

export const nameOf = ({ key }: Pair) => (isScalar(key) ? (key.source ?? String(key.value)) : '');

/** Tells whether an offset is under an `x-` key, and in no anchor that the settings use. */
export function unusedParts(document: Document): (offset: number) => boolean {
  const pairs = isMap(document.contents) ? document.contents.items : [];
  const extensions = pairs.filter((pair) => EXTENSION_KEY.test(nameOf(pair))).map(({ value }) => value);
  const aliases: { offset: number; target: Node | undefined }[] = [];
  const anchors = new Map<string, Node>();
  visit(document, {
    Alias: (_, { range, source }) => void aliases.push({ offset: range?.[0] ?? 0, target: anchors.get(source) }),
    Value: (_, node) => void (node.anchor && anchors.set(node.anchor, node)),
  });

  const used = new Set<unknown>();
  const within = (offset: number) => (node: unknown) =>
    isNode(node) && node.range && node.range[0] <= offset && offset < node.range[1];
  const isUnused = (offset: number) => extensions.some(within(offset)) && ![...used].some(within(offset));
  // An anchor comes before its aliases, so one pass from the end follows every chain.
  for (const { offset, target } of aliases.reverse()) if (!isUnused(offset)) used.add(target);
  return isUnused;
}

interface Written {
  /** Absent for an item of a list. */
  key?: unknown;
  value: unknown;
  /** Whether the way there leads through an alias, so that the path does not show where it is. */
  shared: boolean;
}

/** Finds a setting, through aliases and merges. The document must have no alias inside its own anchor. */
export function findWritten(document: Document, path: Path): Written | undefined {
  const follow = (place: Written): Written =>
    isAlias(place.value) ? { ...place, value: place.value.resolve(document), shared: true } : place;

  function child(parent: Written, step: PropertyKey): Written | undefined {
    const { value: node, shared } = follow(parent);
    if (isSeq(node) && typeof step === 'number') return { value: node.items[step], shared };
    if (!isMap(node)) return undefined;
    const own = node.items.findLast((pair) => nameOf(pair) === step);
    if (own) return { key: own.key, value: own.value, shared };
    for (const pair of node.items.filter((each) => nameOf(each) === '<<')) {
      const merged = follow({ value: pair.value, shared });
      for (const value of isSeq(merged.value) ? merged.value.items : [merged.value]) {
        const found = child({ ...merged, value }, step);
        if (found) return found;
      }
    }
    return undefined;
  }

  let place: Written | undefined = { value: document.contents, shared: false };
  for (const step of path) place &&= child(place, step);
  // An alias that is the whole value has its text at the anchor, and not beside the key.
  return place && isAlias(place.value) ? { ...follow(place), key: undefined } : place;
}
