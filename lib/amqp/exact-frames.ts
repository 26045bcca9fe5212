// amqplib rounds 64-bit integers and replaces bytes that are not UTF-8, and has no option against either. So on our own
// connections we read and write the frames that carry a message's properties and routing key. Only the one connection
// is changed, never a module or a prototype, since a program that embeds a worker may use amqplib too.
//
// This is all that we use of amqplib's frame handling, and the reason why package.json names one version of it.
import type { ChannelModel, MessageProperties } from 'amqplib';
import { BODY_FRAME, type Frame, FrameReader, HEADER_FRAME, METHOD_FRAME } from './frame-reader.ts';
import { FrameWriter } from './frame-writer.ts';

interface Internals {
  unparsed: { bytes: Buffer; keepOnly(rest: Buffer): void };
  channels: { buffer: { write(frames: Buffer): boolean } }[];
  stream: { read(): Buffer | null };
  maxFrameSize: number;
  /** These tell the heartbeat that the connection is in use. */
  sentSinceLastCheck: boolean;
  recvSinceLastCheck: boolean;
  /** Decodes the first frame in `unparsed`. */
  recvFrame(): Frame | false;
  sendContent(channel: number, body: Buffer): boolean;
  /** amqplib replaces this with one that throws when the connection closes. */
  sendMessage(
    channel: number,
    method: number,
    fields: { exchange: string; routingKey: string; mandatory: boolean },
    classId: number,
    properties: Partial<MessageProperties>,
    content: Buffer,
  ): boolean;
}

/** A body up to this size goes in the same write as its properties. It is below the least `frame_max`. */
const SMALL_BODY_BYTES = 2048;

function readExactly(connection: Internals): void {
  const { unparsed, stream, maxFrameSize } = connection;
  const receive = connection.recvFrame.bind(connection);
  // Such as a heartbeat that came with the end of the handshake.
  let left: Buffer | undefined = unparsed.bytes.length > 0 ? unparsed.bytes : undefined;
  const reader = new FrameReader({
    maxFrameSize,
    read() {
      const incoming = left ?? stream.read();
      left = undefined;
      if (incoming) connection.recvSinceLastCheck = true;
      return incoming;
    },
    decode(frame) {
      unparsed.keepOnly(frame);
      return receive() as Frame;
    },
  });
  connection.recvFrame = () => reader.next();
}

function writeExactly(connection: Internals): void {
  connection.sendMessage = (channel, method, { exchange, routingKey, mandatory }, classId, properties, content) => {
    const writer = new FrameWriter();
    writer.frame(METHOD_FRAME, channel, () =>
      writer.uint(method, 4).uint(0, 2).shortString(exchange).shortString(routingKey).uint(Number(mandatory), 1),
    );
    writer.frame(HEADER_FRAME, channel, () =>
      writer.uint(classId, 2).uint(0, 4).uint(content.length, 6).properties(properties),
    );
    const isSmall = content.length <= SMALL_BODY_BYTES;
    if (isSmall && content.length > 0) writer.frame(BODY_FRAME, channel, () => writer.raw(content));
    connection.sentSinceLastCheck = true;
    const { buffer } = connection.channels[channel] as Internals['channels'][number];
    const hasRoom = buffer.write(writer.finish());
    return isSmall ? hasRoom : connection.sendContent(channel, content);
  };
}

/** Call it before a channel is opened. */
export function useExactFrames(model: ChannelModel): void {
  const connection = model.connection as unknown as Internals;
  readExactly(connection);
  writeExactly(connection);
}
