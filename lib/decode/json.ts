// JSON, with every digit of its numbers, in the character set that the message declares.
import { isSameNumber } from './decimal.ts';
import { type Decodable, defineFormat, type Parsed } from './format.ts';
import { type Failure, MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY } from './limits.ts';
import { type Body, ExactNumber } from './value.ts';

/** A double holds any number of so many digits. */
const SAFE_DIGITS = 15;
const UTF_8 = new TextDecoder('utf-8', { fatal: true });
/** Python writes these bare. They become strings, as Protobuf's JSON has them, and a FLOAT64 column reads those. */
const NOT_FINITE = /(?:NaN|-?Infinity)(?!\s*:)/y;

const NOT_JSON: Failure = { error: 'The body is not JSON.' };

export const json = defineFormat(false, (bytes, message) => {
  const decoder = declaredDecoder(message);
  let text: string;
  try {
    text = decoder.decode(bytes);
  } catch {
    return { error: `The body is not JSON: it is not ${decoder.encoding.toUpperCase()} text.` };
  }
  return parseJson(text);
});

export const readJson = (body: Buffer, contentEncoding?: string): Body => json.decode({ body, contentEncoding }).body;

/** Spring puts the character set in the content encoding, after any compression: `gzip:ISO-8859-1`. */
function declaredDecoder({ contentType = '', contentEncoding = '' }: Decodable): typeof UTF_8 {
  const label = (/;\s*charset\s*=\s*"?([^";]+)/i.exec(contentType) ?? /([^:,]+)$/.exec(contentEncoding))?.[1];
  if (!label || /^utf-?8$/i.test(label)) return UTF_8;
  try {
    return new TextDecoder(label, { fatal: true });
  } catch {
    // It names no character set, as `gzip` and `binary` do not.
    return UTF_8;
  }
}

export function parseJson(text: string): Parsed | Failure {
  const found = survey(text);
  if ('error' in found) return found;
  const { values, hasSpecialNumber, quotes } = found;
  const strict =
    quotes.length > 0 ? [0, ...quotes].map((from, index) => text.slice(from, quotes[index])).join('"') : text;
  try {
    // A reviver makes parsing several times slower, so it is used only where it is needed.
    return { value: hasSpecialNumber ? JSON.parse(strict, keepExact) : JSON.parse(strict), values, hasSpecialNumber };
  } catch {
    return NOT_JSON;
  }
}

/** Whether a double would alter the number that has this text. */
export const isWide = (source: string) =>
  /^-?\d+$/.test(source) ? !Number.isSafeInteger(Number(source)) : !isSameNumber(source, String(Number(source)));

function keepExact(_key: string, value: unknown, { source = '' }: { source?: string } = {}): unknown {
  return typeof value === 'number' && isWide(source) ? new ExactNumber(source) : value;
}

/** Holds the text to the limits before it is parsed. `quotes` are the places where it lacks one to be JSON. */
function survey(text: string): (Omit<Parsed, 'value'> & { quotes: number[] }) | Failure {
  const quotes: number[] = [];
  let hasSpecialNumber = false;
  let depth = 0;
  let values = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === 0x22 /* " */) {
      at = endOfString(text, at);
    } else if (code === 0x2c /* , */) {
      values++;
    } else if (code === 0x5b /* [ */ || code === 0x7b /* { */) {
      values++;
      if (++depth > MAX_DEPTH) return TOO_DEEP;
    } else if (code === 0x5d /* ] */ || code === 0x7d /* } */) {
      depth--;
    } else if (code === 0x4e /* N */ || code === 0x49 /* I */ || (code === 0x2d && text[at + 1] === 'I')) {
      NOT_FINITE.lastIndex = at;
      if (!NOT_FINITE.test(text) || quotes.length > 2 * values) return NOT_JSON;
      quotes.push(at, NOT_FINITE.lastIndex);
      at = NOT_FINITE.lastIndex - 1;
    } else if (isInNumber(code)) {
      const start = at;
      let exponent = false;
      for (; at + 1 < text.length; at++) {
        const next = text.charCodeAt(at + 1);
        if (next === 0x65 /* e */ || next === 0x45 /* E */) exponent = true;
        else if (!isInNumber(next)) break;
      }
      hasSpecialNumber ||= (exponent || at - start >= SAFE_DIGITS) && isWide(text.slice(start, at + 1));
    }
    if (values > MAX_VALUES) return TOO_MANY;
  }
  return { values, hasSpecialNumber, quotes };
}

/** A digit, a point or a sign. */
function isInNumber(code: number): boolean {
  return (code >= 0x30 && code <= 0x39) || code === 0x2e || code === 0x2d || code === 0x2b;
}

function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(end - 1 - backslashes) === 0x5c) backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return text.length;
}
