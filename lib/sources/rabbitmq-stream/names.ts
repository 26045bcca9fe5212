// What a pipeline keeps in the broker beside a stream. Any number of pipelines may read one stream, so each name says whose
// it is. They are stored, and must never change.
import { hash } from 'node:crypto';
import type { RabbitmqConfig } from '../../amqp/config.ts';
import type { PipelineInfo } from '../source.ts';

const READABLE_CHARACTERS = 40;

/** The streams or the super stream, as the config names them. */
export const streamsOf = ({ stream = [], super_stream }: RabbitmqConfig) => (super_stream ? [super_stream] : stream);

/** Takes the place of a queue's name, in front of `.parked` and `.retry`. */
export const companionOf = (stream: string, { project, pipeline }: Pick<PipelineInfo, 'project' | 'pipeline'>) =>
  `${stream}.${project}.${pipeline}`;

/** Every worker consumes this empty queue, so that the broker counts them. */
export const workersQueue = (stream: string, info: PipelineInfo) => `${companionOf(stream, info)}.workers`;

/** Every worker writes to this small stream. It ends like that queue, so that one permission pattern fits both. */
export const heartbeatStream = (stream: string, info: PipelineInfo) => `${companionOf(stream, info)}.live.workers`;

/** Named after the topic or table, so that a pipeline or a sink can be renamed and go on where it was. */
export function journalOf(partition: string, destination: string): string {
  const readable = destination.replace(/[^\w.-]/g, '_').slice(-READABLE_CHARACTERS);
  return `${partition}.${readable}-${hash('sha256', destination, 'hex').slice(0, 12)}.journal`;
}
