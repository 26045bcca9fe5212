// Follows single messages through a pipeline. Events count them by the batch, and hold no body; an observer sees each one.
import type { Message } from '../message.ts';
import type { Parking } from '../sources/source.ts';

/** `requeued` means that the queue took the message back before it could be parked, and will deliver it again. */
export type Fate = 'delivered' | 'dropped' | 'unwanted' | 'parked' | 'requeued';

/** None of these may throw. */
export interface MessageObserver {
  /** The sink has accepted the message, or the transform's output at this place. */
  written(sink: string, output: Message, place: number): void;
  parked(parking: Parking): void;
  /** The last call. */
  settled(fate: Fate): void;
}

/** Called when a message is taken. */
export type Observer = (message: Message) => MessageObserver;
