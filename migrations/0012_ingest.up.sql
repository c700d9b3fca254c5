-- What Google accepted on an ingest topic, and its Pulsar topic could not store.
CREATE TABLE ingest_rejects (
    id        bigint GENERATED ALWAYS AS IDENTITY,
    topic_id  bigint NOT NULL REFERENCES topics ON DELETE CASCADE,
    google_id text NOT NULL,
    -- Google's ids are unique only within one ingest topic.
    taken_at  timestamptz NOT NULL,
    reason    text NOT NULL,
    size      integer NOT NULL,
    header    json NOT NULL,
    payload   bytea NOT NULL,
    PRIMARY KEY (topic_id, id),
    UNIQUE (topic_id, google_id, taken_at)
);

CREATE TABLE ingest_reject_counts (
    topic_id   bigint PRIMARY KEY REFERENCES topics ON DELETE CASCADE,
    total      bigint NOT NULL,
    kept       bigint NOT NULL,
    kept_bytes bigint NOT NULL
);

-- An ingest subscription has no cursor. This is where it starts again if it is lost.
CREATE TABLE ingest_progress (
    topic_id          bigint NOT NULL REFERENCES topics ON DELETE CASCADE,
    subscription      text NOT NULL,
    stored_until      timestamptz,
    retention_seconds bigint NOT NULL,
    PRIMARY KEY (topic_id, subscription)
);

UPDATE schema_migrations SET dirty = false;
