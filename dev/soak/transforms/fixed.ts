import type { Transform } from '../../../lib/index.ts';

export default ((message) =>
  message.headers?.flaw === 'unfit'
    ? { ...message, headers: { ...message.headers, flaw: 'mended' } }
    : message) satisfies Transform;
