-- If set, messages is one block in the S2 format, and this is its length when decoded.
ALTER TABLE pulsub_local.batches ADD COLUMN IF NOT EXISTS plain_bytes integer;
