import type { Transform } from '../../../lib/index.ts';

const kept: unknown[] = [];

/** The message's `fault` header says what goes wrong. With none, it passes. */
export default ((message) => {
  const { fault, bytes } = message.headers as { fault?: Fault; bytes: number };
  if (fault === 'throw') throw new Error('This transform is broken');
  if (fault === 'leak') kept.push(Buffer.alloc(bytes, 1));
  if (fault === 'keep body') kept.push(message.body);
  if (fault === 'hoard') for (;;) kept.push(Buffer.alloc(bytes, 1));
  while (fault === 'loop');
  return { body: message.body };
}) satisfies Transform;

export type Fault = 'throw' | 'leak' | 'keep body' | 'hoard' | 'loop';
