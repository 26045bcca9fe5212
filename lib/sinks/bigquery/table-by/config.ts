// The config's `table_by`.
import * as z from 'zod';
import { valuePath } from '../../../config/parts.ts';

export const ROUTING_KEY = '$routing_key';
export const MAX_TABLES = 250;
/** With a value and `_deduplicated_between` after it, a name must still fit the 256 characters of a routine's. */
export const MAX_BASE_LENGTH = 128;

// Either would be read as a field of the body, and every message would go to `table`.
const MISSPELT = /^\$(?!routing_key$|headers[.[])(?:routing|header|$)/i;

export const tableBy = valuePath.refine(
  (text) => !MISSPELT.test(text),
  `must be ${ROUTING_KEY}, a header such as $headers.event, or a path in the body such as type`,
);

export const maxTables = z.int().min(1).max(2000);
