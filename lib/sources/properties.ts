// AMQP properties that have no place of their own in a message. As headers they reach Pub/Sub's attributes, the
// `headers` column and `from` paths, with no change to a table.

/** Each property's header, by the property's name in the AMQP specification, which is kombu's too. */
export const PROPERTY_HEADERS = {
  correlation_id: 'amqp_correlation_id',
  reply_to: 'amqp_reply_to',
  type: 'amqp_type',
  app_id: 'amqp_app_id',
  user_id: 'amqp_user_id',
  priority: 'amqp_priority',
} as const;

/** The header in which a station's relay carries the producer's routing key. */
export const STATION_ROUTING_KEY = 'x-station-routing-key';
