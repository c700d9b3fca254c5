DROP TABLE IF EXISTS pulsub_local.lite_resources, pulsub_local.lite_partitions, pulsub_local.lite_batches,
    pulsub_local.lite_publishers, pulsub_local.lite_cursors;
