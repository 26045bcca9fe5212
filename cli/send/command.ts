import { Command, InvalidArgumentError } from 'commander';
import { configOption, noEnvelopesOption, positiveNumber } from '../options.ts';
import type { SendOptions } from './plan.ts';

function positiveWholeNumber(text: string): number {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError('Give a whole number above 0, in digits alone.');
  return Number(text);
}

const EXAMPLES = `
Each line is one message. The exit code is 0 only if every message was confirmed.

Examples:
  millrace send samples.jsonl
  millrace send --envelopes --pipeline events stored.jsonl
  echo '{"total": 12}' | millrace send --routing-key order.paid --header tenant=acme
  millrace send --rate 500 --duration 60 --size 1024`;

export const sendCommand = new Command('send')
  .description("put a file's lines, or generated load, on a pipeline's queue")
  .argument('[file]', 'one message a line (default: standard input, as with -)')
  .addOption(configOption())
  .option('--pipeline <name>', 'the pipeline, if the config has several')
  .option('--queue <name>', "which of the pipeline's queues (default: its first)")
  .option('--routing-key <key>', "the routing key that the worker sees (default: the queue's name)")
  .option('--header <name=value>', 'add a header; may be repeated', (next, all: string[] = []) => [...all, next])
  .option('--envelopes', 'each line is JSON with a body and its metadata, as query and parked show write')
  .addOption(noEnvelopesOption())
  .option('--from-line <number>', 'skip the lines before this one, to resume', positiveWholeNumber)
  .option('--rate <number>', 'send this many messages a second (default: as fast as possible)', positiveNumber)
  .option('--count <number>', 'generate this many messages', positiveWholeNumber)
  .option('--duration <seconds>', 'generate messages for this long', positiveNumber)
  .option('--size <bytes>', 'pad each generated message to this size', positiveWholeNumber)
  .option('--timeout <seconds>', 'give up after this long without a confirmation', positiveNumber, 30)
  .option('--json', 'print the result as JSON')
  .addHelpText('after', EXAMPLES)
  .action(async (file: string | undefined, options: SendOptions) => {
    const { runSend } = await import('./send.ts');
    process.exitCode = await runSend(file, options);
  });
