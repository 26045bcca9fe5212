// Turns stored rows back into messages.
import { once } from 'node:events';
import { UserError } from '../../lib/errors.ts';
import type { RestRow } from '../../lib/sinks/bigquery/rest.ts';
import { parseHeaders, toEnvelope } from '../../terminal/envelopes.ts';
import { counted } from '../../terminal/terminal.ts';
import { type Field, toText } from '../../terminal/values.ts';
import type { Answer } from './fetch.ts';

function envelopeOf(fields: Field[], { f }: RestRow, number: number): string {
  function cell(name: string) {
    const index = fields.findIndex((field) => field.name?.toLowerCase() === name);
    const [field, value] = [fields[index], f[index]?.v];
    return field && typeof value === 'string' ? { type: field.type, value, text: toText(field, value) } : undefined;
  }
  // A REQUIRED column is blank when the body is in the other one.
  const payload = [cell('source_payload_bytes'), cell('source_payload')]
    .sort((a, b) => Number(!a?.value) - Number(!b?.value))
    .find(Boolean);
  if (!payload) {
    throw new UserError(
      `Row ${number} has no body. Select source_payload and source_payload_bytes, from a table that keeps them.`,
    );
  }
  let stored: Record<string, never>;
  try {
    stored = parseHeaders(cell('headers')?.value ?? '{}') ?? {};
  } catch {
    throw new UserError(`The headers of row ${number} are not JSON. Select the table's own headers column, or none.`);
  }
  const { amqp_content_encoding: contentEncoding, ...headers } = stored;
  return toEnvelope({
    body: Buffer.from(payload.value, payload.type === 'BYTES' ? 'base64' : 'utf8'),
    id: cell('message_id')?.value,
    routingKey: cell('routing_key')?.value,
    contentType: cell('content_type')?.value,
    contentEncoding,
    publishedAt: Date.parse(cell('published_at')?.text ?? '') || undefined,
    headers: Object.keys(headers).length > 0 ? headers : undefined,
  });
}

export async function writeEnvelopes(pages: AsyncIterable<Answer>): Promise<void> {
  let [written, all] = [0, 0];
  for await (const { fields, rows, total } of pages) {
    all = total;
    for (const row of rows) {
      if (!process.stdout.write(`${envelopeOf(fields, row, ++written)}\n`)) await once(process.stdout, 'drain');
    }
  }
  console.error(`${counted(written, 'envelope')}${written < all ? `, of ${counted(all, 'row')}` : ''}.`);
}
