-- How many partitions the topic had when the sequence id was stored, or 0. A grow changes where lower ones go.
ALTER TABLE producer_sequences ADD partition_count integer NOT NULL DEFAULT 0;
UPDATE producer_sequences s SET partition_count = t.partition_count
FROM partitions p JOIN topics t ON t.id = p.topic_id WHERE p.id = s.partition_id;

UPDATE schema_migrations SET dirty = false;
