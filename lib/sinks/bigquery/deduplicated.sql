-- The table without the copies that retries, redeliveries and replays make. Where it is in doubt, a row stays.
-- The forms of delivery_id are in Millrace's lib/sources/delivery-id.ts.
WITH deliveries AS (
  -- Null ids go round the windows: BigQuery sorts each partition in one slot, and millions of old rows can have one.
  SELECT *
  FROM `${table}`
  WHERE delivery_id IS NULL
  UNION ALL
  -- A retried write repeats its delivery_id. Copies can differ if a column was added between them, and every
  -- reader of this result must get the same one.
  SELECT *
  FROM `${table}`
  WHERE delivery_id IS NOT NULL
  QUALIFY ROW_NUMBER() OVER (PARTITION BY delivery_id ORDER BY ingested_at, message_id DESC, redelivered DESC) = 1
),
marked AS (
  SELECT *,
    -- A hash says only that two bodies are equal. A producer's id says that they are one message.
    STARTS_WITH(message_id, 'sha256:') AS millrace_hashed,
    COALESCE(REGEXP_EXTRACT(delivery_id, '@[0-9]+'), '') AS millrace_offset,
    COALESCE(REGEXP_EXTRACT(delivery_id, '^[^:/]+:[0-9]+'), '') AS millrace_tag
  FROM deliveries
  WHERE message_id IS NOT NULL
),
compared AS (
  SELECT * EXCEPT (millrace_offset, millrace_tag),
    -- Only rows that agree in all of this can be copies. The body counts because producers reuse ids.
    SHA256(TO_JSON_STRING([
      message_id, TO_HEX(SHA256(source_payload)), TO_HEX(SHA256(source_payload_bytes)),
      -- With keep_body: false, a digest stands in for the body. Then comes the place among a transform's outputs.
      COALESCE(REGEXP_EXTRACT(delivery_id, '~[0-9a-f]{16}'), ''), COALESCE(REGEXP_EXTRACT(delivery_id, '#[0-9]+'), ''),
      -- A station's shovel replaces a live message's exchange, which a copy from its backlog still has, from x-death.
      IF(exchange IN (CONCAT(queue, '.fanout'), JSON_VALUE(headers, '$."x-death"[0].exchange')), NULL, exchange),
      routing_key, content_type,
      -- The headers that brokers and stations add on the way are not the producer's. The column may be a STRING.
      NULLIF(NULLIF(TO_JSON_STRING(JSON_REMOVE(TO_JSON(headers),
        '$."x-death"', '$."x-stream-offset"', '$."x-station-exchange"', '$."x-station-routing-key"',
        '$."x-first-death-exchange"', '$."x-first-death-queue"', '$."x-first-death-reason"',
        '$."x-last-death-exchange"', '$."x-last-death-queue"', '$."x-last-death-reason"')), 'null'), '{}'),
      IF(millrace_hashed, CONCAT(COALESCE(queue, ''), millrace_offset), NULL),
      IF(millrace_hashed, CAST(published_at AS STRING), NULL)
    ])) AS millrace_likeness,
    -- What would tell such rows apart, if they are not copies.
    CASE
      WHEN NOT millrace_hashed THEN COALESCE(CAST(published_at AS STRING), '')
      WHEN millrace_offset <> '' THEN millrace_offset
      WHEN millrace_tag <> '' THEN millrace_tag
      ELSE delivery_id
    END AS millrace_sending,
    -- Rows with one witness and two sendings are certainly two messages. One channel delivers no message twice. RabbitMQ
    -- keeps a producer's timestamp, whereas the MongoDB producer stamps a resend anew.
    CASE
      WHEN millrace_hashed THEN NULLIF(REGEXP_EXTRACT(millrace_tag, '^[^:]+'), '')
      WHEN millrace_offset <> '' OR millrace_tag <> '' THEN 'RabbitMQ'
    END AS millrace_witness
  FROM marked
),
repeating AS (
  SELECT millrace_likeness
  FROM compared
  WHERE millrace_witness IS NOT NULL
  GROUP BY millrace_likeness, millrace_witness
  HAVING MIN(millrace_sending) <> MAX(millrace_sending)
  UNION DISTINCT
  -- Nor has any message two first deliveries.
  SELECT millrace_likeness
  FROM compared
  WHERE millrace_hashed AND redelivered IS NOT TRUE
  GROUP BY millrace_likeness
  HAVING MIN(millrace_sending) <> MAX(millrace_sending)
)
SELECT *
FROM deliveries
WHERE message_id IS NULL OR (delivery_id IS NULL AND STARTS_WITH(message_id, 'sha256:'))
UNION ALL
-- Of a message that is known to repeat, each sending keeps a row. Of any other, one row stays.
SELECT millrace_row.* EXCEPT (millrace_hashed, millrace_likeness, millrace_sending, millrace_witness)
FROM compared AS millrace_row
LEFT JOIN repeating AS millrace_repeat ON millrace_repeat.millrace_likeness = millrace_row.millrace_likeness
WHERE millrace_sending IS NOT NULL
QUALIFY ROW_NUMBER() OVER (
  PARTITION BY millrace_row.millrace_likeness, IF(millrace_repeat.millrace_likeness IS NULL, '', millrace_sending)
  ORDER BY COALESCE(redelivered, FALSE), ingested_at, delivery_id
) = 1
