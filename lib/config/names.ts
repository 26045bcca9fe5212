import * as z from 'zod';

/** AMQP carries queue names, exchange names and routing keys as short strings. */
const SHORT_STRING_BYTES = 255;
const QUEUE_BYTES = SHORT_STRING_BYTES - '.parked'.length;

export const fits = (bytes: number) => (text: string) => Buffer.byteLength(text) <= bytes;

// A service account id has at most 30 characters, and ours add a suffix to this name.
export const deploymentName = z
  .string()
  .regex(
    /^[a-z]([a-z0-9-]{0,18}[a-z0-9])?$/,
    'must be 1 to 20 lower-case letters, digits or hyphens, starting with a letter and not ending with a hyphen',
  );

// Google's own ids have at least 6 characters, but emulators take shorter ones.
export const projectId = z
  .string()
  .regex(
    /^([a-z0-9][a-z0-9.-]*:)?[a-z]([a-z0-9-]{0,28}[a-z0-9])?$/,
    'must be a project id such as my-project (up to 30 lower-case letters, digits or hyphens), not its name or number',
  );

export const regionName = z
  .string()
  .regex(/^[a-z]+(-[a-z]+)+\d+$/, 'must be a region such as europe-west1, not a zone or a multi-region');

export const pipelineName = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w-]{0,62}$/,
    'a pipeline name must be 1 to 63 letters, digits, hyphens or underscores, starting with a letter or digit',
  );

// RabbitMQ strips line breaks from names, so it would act on another queue than the one written.
const brokerName = z.string().regex(/^[^\r\n]*$/, 'must be on one line');

export const queueName = brokerName
  .min(1, 'must not be empty')
  .refine(fits(QUEUE_BYTES), `must be at most ${QUEUE_BYTES} bytes long, to leave room for ".parked"`);

export const exchangeName = brokerName
  .min(1, 'must name an exchange, since RabbitMQ allows no binding to the default one')
  .refine(fits(SHORT_STRING_BYTES), `must be at most ${SHORT_STRING_BYTES} bytes long`);

export const routingKey = z
  .string()
  .refine(fits(SHORT_STRING_BYTES), `must be at most ${SHORT_STRING_BYTES} bytes long`);
