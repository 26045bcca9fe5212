// What the package exports to programs.

export type { PipelineEvent, PipelineState } from './pipeline/events.ts';
export type { Payload, Producer, ProducerOptions, SendOptions } from './sources/mongodb/producer.ts';
export { createProducer } from './sources/mongodb/producer.ts';
export type { Transform, TransformMessage, TransformOutput } from './transform/types.ts';
export type { Worker, WorkerOptions, WorkerState } from './worker/create-worker.ts';
export { createWorker } from './worker/create-worker.ts';
