// The ids of a transform's outputs.
//
// A message with no id is known by the hash of its body, from which what a transform removes could be guessed: a card
// number takes under a second. So the transform is given a placeholder for that id, and its outputs are known by
// their own hashes.
import { contentId, isContentId } from '../message.ts';
import type { Output } from './protocol.ts';

/** `id` is the transform's choice, if it made one. */
export type Unnamed = Omit<Output, 'id'> & { id: string | undefined };

/** Unless the transform chose its id. The first keeps the id that the producer knows. */
function named(output: Unnamed, id: string, place: number): Output {
  output.id ??= place === 0 ? id : `${id}#${place}`;
  return output as Output;
}

/** Gives each its id, in place. `given` is what the transform saw as `message.id`. */
export function nameOutputs(outputs: Unnamed[], given: string): Output[] {
  if (!isContentId(given) || outputs.length === 0) return outputs.map((output, place) => named(output, given, place));

  // Only outputs that go to the same sinks are hashed together, since one sink may get what another must not.
  const audiences = outputs.length > 1 ? Map.groupBy(outputs, audienceOf) : undefined;
  if (audiences && audiences.size > 1) {
    // Across sinks a quoted placeholder stays, as the one value that they can all be shown.
    const hashes = new Map([...audiences].map(([audience, own]) => [audience, hashOf(own)]));
    return outputs.map((output, place) => named(output, hashes.get(audienceOf(output)) ?? given, place));
  }

  const hash = hashOf(outputs, given);
  for (const output of outputs) replaceId(output, given, hash);
  return outputs.map((output, place) => named(output, hash, place));
}

const audienceOf = ({ to, routingKey }: Unnamed) => (to ? `to ${to.join()}` : `key ${routingKey}`);

function hashOf(outputs: readonly Unnamed[], placeholder?: string): string {
  const hashes = outputs.map(({ body = '' }) =>
    contentId(placeholder && typeof body === 'string' ? body.replaceAll(placeholder, '') : body),
  );
  return (hashes.length === 1 && hashes[0]) || contentId(hashes.join());
}

/** So that an output which quotes `message.id` is the same at each delivery, and quotes the id that it is stored under. */
function replaceId(output: Unnamed, placeholder: string, id: string): void {
  const { body, headers, routingKey, orderingKey } = output;
  output.id = output.id?.replaceAll(placeholder, id);
  if (typeof body === 'string') output.body = body.replaceAll(placeholder, id);
  output.headers = headers?.replaceAll(placeholder, id);
  output.routingKey = routingKey.replaceAll(placeholder, id);
  output.orderingKey = orderingKey?.replaceAll(placeholder, id);
}
