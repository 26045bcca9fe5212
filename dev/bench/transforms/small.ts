import type { Transform } from '../../../lib/index.ts';

export default (({ body }) => (body.length < 1000 ? { body } : null)) satisfies Transform;
