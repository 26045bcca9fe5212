import type { Transform } from '../../../lib/index.ts';

export default ((message) => ({ value: message.value })) satisfies Transform;
