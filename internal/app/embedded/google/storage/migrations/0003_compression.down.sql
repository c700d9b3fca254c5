-- Postgres cannot decode a compressed batch, so this fails if there is one.
ALTER TABLE pulsub_local.batches ADD CONSTRAINT nothing_is_compressed CHECK (plain_bytes IS NULL);
ALTER TABLE pulsub_local.batches DROP COLUMN plain_bytes;
