// Throws on one flaw, and lets through another, which the tables refuse.
import type { Transform } from '../../../lib/index.ts';

export default ((message) => {
  if (message.headers?.flaw === 'throws') throw new Error('The transform has a bug.');
  return message;
}) satisfies Transform;
