import type { Transform } from '../../../lib/index.ts';

/** Each part has the message's headers. */
export default (() => Array.from({ length: 400 }, (_, part) => ({ value: { part } }))) satisfies Transform;
