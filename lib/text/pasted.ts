// What web pages, chats and word processors put in text that is copied from them.

/** Characters that take no room. Some scripts and emoji need them, but no ASCII text does. */
export const ZERO_WIDTH = /[\p{Cf}\u115F\u1160\u3164\uFFA0]|(?<=\p{ASCII})\p{Variation_Selector}(?!\u20E3)/gu;

const REMOVE = 'remove it';
const TYPE_SPACE = 'type a plain space';

/** The first pattern that matches gives the name. */
type Kinds = [pattern: RegExp, name: string, fix: string][];

const HIDDEN: Kinds = [
  [/\u200B/u, 'a zero-width space', REMOVE],
  [/\u00AD/u, 'a soft hyphen', REMOVE],
  [/\uFEFF/u, 'a byte order mark', REMOVE],
  [ZERO_WIDTH, 'a zero-width character', REMOVE],
];

const INVISIBLE: Kinds = [
  [/[\u00A0\u2007\u202F]/u, 'a no-break space', TYPE_SPACE],
  [/(?! )\p{Zs}/u, 'a Unicode space', TYPE_SPACE],
  [/[\u0085\u2028\u2029]/u, 'a Unicode line break', 'type a plain one'],
  ...HIDDEN,
  [/(?![\t\n\r])\p{Cc}/u, 'a control character', REMOVE],
];

const LOOK_ALIKES: Kinds = [
  // Between two letters, a single one is an apostrophe.
  [/[“”„‟«»″＂]|(?<!\p{L})[‘’‚‛′＇]|[‘’‚‛′＇](?!\p{L})/u, 'a curly quote', 'type a straight one'],
  [/[\u2010-\u2015\u2212\uFF0D]/u, 'a typographic dash', 'type a hyphen'],
  [/[：，；＃＊．＿０-９Ａ-Ｚａ-ｚ]/u, 'a full-width character', 'type the ASCII one'],
];

export interface Pasted {
  index: number;
  /** Such as `a no-break space (U+00A0)`. */
  name: string;
  fix: string;
}

function finder(kinds: Kinds) {
  const any = new RegExp(kinds.map(([pattern]) => `(${pattern.source})`).join('|'), 'u');
  return (text: string): Pasted | undefined => {
    const match = any.exec(text);
    const [, name, fix] = kinds.find((_, group) => match?.[group + 1]) ?? [];
    const code = match?.[0].codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0');
    return match && fix ? { index: match.index, name: `${name} (U+${code})`, fix } : undefined;
  };
}

export const findZeroWidth = finder(HIDDEN);

/** The first character that cannot be seen, or that looks like a plain space. */
export const findInvisible = finder(INVISIBLE);

/** The first character that cannot be seen, or that looks like another. */
export const findPasted = finder([...INVISIBLE, ...LOOK_ALIKES]);

/** Other scripts, and emoji, have a use for zero-width characters and for spaces of their own. */
export const isLatin = (text: string) =>
  !/[^\P{L}\p{sc=Latin}]|\p{Extended_Pictographic}/u.test(text.replace(ZERO_WIDTH, ''));

export const isFence = (line: string) => /^(`{3,}[^`]*|~{3,} ?[\w+-]*)$/.test(line.trim());
export const FENCE_FAULT = 'is a Markdown code fence; remove this line';
