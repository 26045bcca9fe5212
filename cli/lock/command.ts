import { Command } from 'commander';

export const lockCommand = new Command('lock')
  .description('validate the config, bundle its transforms, and write what Terraform deploys; run it after each edit')
  .option('--config <file>', 'the config, beside which the files are written', 'millrace.yaml')
  .addHelpText('after', '\nIt needs no secret or network.\n\nExample:\n  millrace lock && terraform apply')
  .action(async ({ config }: { config: string }) => {
    const [{ writeLock }, { printable }] = await Promise.all([
      import('./lock.ts'),
      import('../../terminal/terminal.ts'),
    ]);
    const written = await writeLock(config);
    console.log(`Wrote ${printable(written.join(' and '))}.`);
    console.log(`Commit ${written.length > 1 ? 'them' : 'it'} with the config, and run terraform apply.`);
  });
