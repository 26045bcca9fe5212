// AMQP's topic patterns: words between dots, where `*` is one word and `#` is any number of them.
import type { Message } from '../message.ts';

const MOST_REMEMBERED = 10_000;

/** As in RabbitMQ, an empty key has no words. */
const words = (text: string) => (text === '' ? [] : text.split('.'));

/** One pass over the key for each word of the pattern. A regular expression could take exponential time on `#.#.#`. */
function matches(pattern: readonly string[], key: readonly string[]): boolean {
  // Whether the pattern so far matches the key's first 0, 1, 2... words.
  let reached = [true, ...key.map(() => false)];
  for (const word of pattern) {
    const before = reached;
    const first = before.indexOf(true);
    if (first < 0) return false;
    reached = before.map((_, count) =>
      word === '#' ? count >= first : before[count - 1] === true && (word === '*' || word === key[count - 1]),
    );
  }
  return reached.at(-1) === true;
}

/** Whether a routing key matches any of the patterns. */
export function matcher(patterns: readonly string[]): (key: string) => boolean {
  const split = patterns.map(words);
  const known = new Map<string, boolean>();
  return (key) => {
    let wanted = known.get(key);
    if (wanted === undefined) {
      if (known.size === MOST_REMEMBERED) known.clear();
      wanted = split.some((pattern) => matches(pattern, words(key)));
      known.set(key, wanted);
    }
    return wanted;
  };
}

/** A sink's `routing_keys`. */
export function sinkFilter(patterns: readonly string[]): (message: Message) => boolean {
  const matchesKey = matcher(patterns);
  // Base64 would hide the words of a key that is not UTF-8.
  return ({ routingKey, routingKeyBytes }) => matchesKey(routingKeyBytes?.toString() ?? routingKey);
}

export const isPattern = (text: string): boolean => words(text).some((word) => word === '*' || word === '#');

/** Whether any key matches both patterns. */
export function overlap(one: string, other: string): boolean {
  const [a, b] = [words(one), words(other)];
  // Pairs of places, one in each pattern, that the same words can lead to.
  const reached = new Set([0]);
  const width = b.length + 1;
  for (const pair of reached) {
    const [x, y] = [a[Math.floor(pair / width)], b[pair % width]];
    if (x === undefined && y === undefined) return true;
    const isAny = x === '#' || y === '#';
    if (isAny && x !== undefined) reached.add(pair + width);
    if (isAny && y !== undefined) reached.add(pair + 1);
    if (!isAny && x !== undefined && y !== undefined && (x === y || x === '*' || y === '*'))
      reached.add(pair + width + 1);
  }
  return false;
}
