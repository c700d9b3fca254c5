DROP TABLE IF EXISTS pulsub_local.batches, pulsub_local.subscriptions, pulsub_local.topics;
