-- Every migration must be safe to run twice: one that was interrupted is run again.

CREATE TABLE IF NOT EXISTS pulsub_local.lite_resources (
    -- The path, with the project's number. It tells a reservation, topic, subscription and operation apart.
    name     text COLLATE "C" PRIMARY KEY,
    id       bigint NOT NULL,
    -- The id of a subscription's topic, or of an operation's subscription. It may be gone.
    owner_id bigint NOT NULL,
    -- The resource as the API returns it.
    config   bytea NOT NULL
);

-- A partition has a row from its first message until its topic is deleted and its batches are removed.
CREATE TABLE IF NOT EXISTS pulsub_local.lite_partitions (
    id            bigint PRIMARY KEY,
    topic_id      bigint NOT NULL,
    number        bigint NOT NULL,
    -- Offsets below this are gone, though their rows may not be yet.
    trimmed       bigint NOT NULL DEFAULT 0,
    trimmed_bytes bigint NOT NULL DEFAULT 0
);

-- Offsets have no gaps within a row, and publish times never fall. Times are microseconds since 1970.
CREATE TABLE IF NOT EXISTS pulsub_local.lite_batches (
    partition_id   bigint NOT NULL,
    first_offset   bigint NOT NULL,
    end_offset     bigint NOT NULL,
    -- The size of all that the partition had taken, before and after this row.
    first_byte     bigint NOT NULL,
    end_byte       bigint NOT NULL,
    published_at   bigint NOT NULL,
    earliest_event bigint NOT NULL,
    latest_event   bigint NOT NULL,
    -- A google.cloud.pubsublite.v1.MessageResponse, ready to send.
    messages       bytea NOT NULL,
    -- Statistics read the index alone.
    PRIMARY KEY (partition_id, end_offset)
        INCLUDE (first_offset, first_byte, end_byte, published_at, earliest_event, latest_event)
) WITH (toast_tuple_target = 8160);

ALTER TABLE pulsub_local.lite_batches ALTER messages SET STORAGE EXTERNAL;

CREATE INDEX IF NOT EXISTS lite_batches_by_time ON pulsub_local.lite_batches (partition_id, published_at, end_offset);

CREATE TABLE IF NOT EXISTS pulsub_local.lite_publishers (
    partition_id  bigint NOT NULL,
    client_id     bytea NOT NULL,
    next_sequence bigint NOT NULL,
    active_at     bigint NOT NULL,
    PRIMARY KEY (partition_id, client_id)
) WITH (fillfactor = 70);

CREATE TABLE IF NOT EXISTS pulsub_local.lite_cursors (
    subscription_id bigint NOT NULL,
    partition       bigint NOT NULL,
    committed       bigint,
    -- The target of a seek to which no subscriber has reacted yet.
    seek_to         bigint,
    PRIMARY KEY (subscription_id, partition)
) WITH (fillfactor = 70);
