// Decimal numbers as text, so that nothing is rounded on the way.

/** The value is `0.digits` times ten to the power of `point`. No zero begins or ends `digits`, so 0 has none. */
export interface Decimal {
  negative: boolean;
  digits: string;
  point: number;
}

const DECIMAL = /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
/** Far more than any type holds. */
const MAX_LENGTH = 1000;

export function parseDecimal(text: string): Decimal | undefined {
  const match = text.length <= MAX_LENGTH && DECIMAL.exec(text);
  if (!match) return undefined;
  const [, sign, whole = '', fraction = '', exponent = '0'] = match;
  const all = whole + fraction;
  if (all === '') return undefined;
  let start = 0;
  let end = all.length;
  while (all[start] === '0') start++;
  if (start === end) return { negative: false, digits: '', point: 0 };
  while (all[end - 1] === '0') end--;
  return { negative: sign === '-', digits: all.slice(start, end), point: whole.length - start + Number(exponent) };
}

export function isSameNumber(first: string, second: string): boolean {
  if (first === second) return true;
  const [a, b] = [parseDecimal(first), parseDecimal(second)];
  return !!a && !!b && a.negative === b.negative && a.digits === b.digits && a.point === b.point;
}

/** How many digits follow the point. */
export function scaleOf({ digits, point }: Decimal): number {
  return Math.max(0, digits.length - point);
}

/** Without an exponent. The caller bounds `point`. */
export function plainText({ negative, digits, point }: Decimal): string {
  const whole = point > 0 ? digits.slice(0, point).padEnd(point, '0') : '0';
  const fraction = point > 0 ? digits.slice(point) : '0'.repeat(-point) + digits;
  return `${negative ? '-' : ''}${whole}${fraction && '.'}${fraction}`;
}

/** The value times ten to the power of `places`, less any fraction. The caller bounds `point`. */
export function shifted({ negative, digits, point }: Decimal, places: number): bigint {
  const length = Math.max(0, point + places);
  const size = BigInt(digits.slice(0, length).padEnd(length, '0'));
  return negative ? -size : size;
}

/** Whether the text is what `%.17g` prints for a double, as C, C++ and older Pythons write every one. */
export function isPrintedDouble(text: string): boolean {
  return /[.e]/i.test(text) && isSameNumber(text, Number(text).toPrecision(17));
}
