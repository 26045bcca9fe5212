import type { BrokerOptions } from './node-config.ts';

/**
 * Shortens the broker's timers. By default it checks consumer timeouts once a minute, counts every five seconds, and
 * tries a refused dead letter again after three minutes.
 */
export const QUICK_TIMERS = {
  advancedConfig: `[{rabbit, [
    {channel_tick_interval, 500}, {quorum_tick_interval, 500}, {stream_tick_interval, 500},
    {dead_letter_worker_publisher_confirm_timeout, 2000}
  ]}].`,
  config: [
    'collect_statistics_interval = 500',
    ...['global', 'basic'].map((level) => `management.sample_retention_policies.${level}.minute = 1`),
    'management.sample_retention_policies.detailed.10 = 1',
  ],
  // For the station's shovel mode.
  plugins: ['rabbitmq_shovel', 'rabbitmq_shovel_management'],
} satisfies BrokerOptions;
