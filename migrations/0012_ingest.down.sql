DROP TABLE ingest_rejects, ingest_reject_counts, ingest_progress;
