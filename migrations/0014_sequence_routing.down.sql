ALTER TABLE producer_sequences DROP partition_count;
