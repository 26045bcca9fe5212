// `--bind`, with which a new queue or stream gets a copy of an exchange's traffic.
import type { RabbitmqConfig } from '../../lib/amqp/config.ts';
import { exactly } from '../../lib/amqp/policies.ts';
import { shell } from '../../lib/config/findings.ts';
import * as names from '../../lib/config/names.ts';
import { UserError } from '../../lib/errors.ts';
import type { SourceKind } from '../../lib/sources/kind.ts';
import { printable } from '../../terminal/terminal.ts';

export type Binding = RabbitmqConfig['bind'][number];

const RETENTION = JSON.stringify({ 'max-age': '7D', 'max-length-bytes': 20_000_000_000 });

export function bindingsOf(options: { bind?: string; routingKey?: string[] }, source: SourceKind): Binding[] {
  const { bind: exchange, routingKey: keys } = options;
  if (exchange === undefined) {
    if (keys) throw new UserError('--routing-key needs an exchange; add --bind EXCHANGE');
    return [];
  }
  if (source.scheme !== 'amqp') throw new UserError(`--bind names an exchange, and ${source.key} has none; remove it`);
  const badExchange = names.exchangeName.safeParse(exchange).error;
  if (badExchange) throw new UserError(`--bind ${badExchange.issues[0]?.message}`);
  return [...new Set(keys ?? ['#'])].map((key) => {
    const badKey = names.routingKey.safeParse(key).error;
    if (badKey) throw new UserError(`--routing-key ${badKey.issues[0]?.message}`);
    return { exchange, routing_key: key };
  });
}

export function streamSteps(stream: string, isBound: boolean): string[] {
  const policy = shell('rabbitmqctl', 'set_policy', `${stream}-retention`, exactly(stream), RETENTION);
  const offer =
    `If there is no stream ${printable(stream)} yet, any exchange can feed it, with no change to your producers. ` +
    'Uncomment bind in the file, or run this again with --force --bind EXCHANGE. See docs/queue-or-stream.md.';
  const retention =
    `A stream that Millrace creates keeps every message until the disk is full. ${isBound ? 'Give' : 'So then give'} it a ` +
    `retention, adding -p VHOST if it is not in the default virtual host:\n     ${printable(policy)} --apply-to streams`;
  return isBound ? [retention] : [offer, retention];
}
