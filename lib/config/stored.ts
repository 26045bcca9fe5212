import type { z } from 'zod';
import { UserError } from '../errors.ts';

/** Reads JSON that Terraform put in a variable or a bucket. No part of it is quoted in the error. */
export function readStored<Data>(text: string, schema: z.ZodType<Data>, label: string): Data {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    throw new UserError(`${label}: is damaged; run terraform apply to restore it`);
  }
}
