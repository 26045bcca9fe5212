// Reads the arguments that a queue was declared with.
//
// AMQP has no call for that, but the broker refuses a declaration that differs from the queue, and names the first
// difference with the queue's own value. So we declare, correct that one value, and declare again until it agrees.
import * as z from 'zod';
import type { SharedConnection } from './connection.ts';
import { brokerSays } from './errors.ts';
import { type Management, table } from './management.ts';
import { companionArguments, queueArguments } from './topology.ts';

export type Arguments = Record<string, unknown>;

/** Not compared on an existing classic or quorum queue, and invalid on a new one, so this can never create a queue. */
const NEVER_CREATE = { 'x-max-age': 'never' };
/** The broker cuts its reply at 255 bytes, which with a long queue name takes the value. These are worth a guess. */
const LIKELY: Arguments = {
  durable: false,
  auto_delete: true,
  'x-queue-type': 'classic',
  'x-delivery-limit': -1,
  'x-single-active-consumer': true,
};
/** More than a queue can have arguments. */
const MOST_DECLARATIONS = 24;

/** Undefined if the user lacks configure permission on the queue, and the management API does not say either. */
export async function readArguments(
  connection: SharedConnection,
  queue: string,
  api?: Management,
): Promise<Arguments | undefined> {
  const declared = await byDeclaring(connection, queue);
  if (declared || !api) return declared;
  return api.get(`${api.path('queues', queue)}?columns=arguments`, z.object({ arguments: table })).then(
    (answer) => answer.arguments,
    () => undefined,
  );
}

export const hasSingleActiveConsumer = (args: Arguments) => args['x-single-active-consumer'] === true;

async function byDeclaring(connection: SharedConnection, queue: string): Promise<Arguments | undefined> {
  const guess: Arguments = { durable: true, auto_delete: false, ...queueArguments(await connection.majorVersion()) };
  const likely = { ...LIKELY, ...companionArguments(queue) };
  for (let tries = 0; tries < MOST_DECLARATIONS; tries++) {
    const { durable, auto_delete: autoDelete, ...args } = guess;
    const options = {
      durable: durable === true,
      autoDelete: autoDelete === true,
      arguments: { ...args, ...NEVER_CREATE },
    };
    const channel = await connection.channel();
    try {
      await channel.assertQueue(queue, options);
      await channel.close();
      // A classic queue ignores this argument, so its agreement says nothing.
      return args['x-queue-type'] === 'quorum' ? args : { ...args, 'x-delivery-limit': undefined };
    } catch (error) {
      const [, name] = /^PRECONDITION_FAILED - inequivalent arg '([\w-]+)'/.exec(brokerSays(error)) ?? [];
      if (!name) return undefined;
      const value = currentValue(name, brokerSays(error), guess[name], likely[name]);
      if (value === guess[name]) return undefined;
      guess[name] = value;
    }
  }
  return undefined;
}

function currentValue(name: string, reply: string, guessed: unknown, likely: unknown): unknown {
  if (reply.endsWith('but current is none')) return undefined;
  const [, text] = /but current is (?:the value )?'(.*?)'(?: of type '\w+')?$/s.exec(reply) ?? [];
  if (text === undefined) return guessed === likely ? undefined : (likely ?? guessed);
  if (name.startsWith('x-dead-letter')) return text;
  return /^(true|false|-?\d+)$/.test(text) ? JSON.parse(text) : text;
}
