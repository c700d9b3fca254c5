-- Every migration must be safe to run twice: one that was interrupted is run again.

CREATE TABLE IF NOT EXISTS pulsub_local.topics (
    id            bigint PRIMARY KEY,
    -- NULL once deleted. The row stays until no subscription needs its log.
    name          text COLLATE "C" UNIQUE,
    -- A google.pubsub.v1.Topic.
    config        bytea,
    -- The offset at which topic retention was last switched on.
    retained_from bigint NOT NULL DEFAULT 0,
    -- Offsets below this are gone, though their rows may not be yet.
    trimmed       bigint NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS pulsub_local.subscriptions (
    id            bigint PRIMARY KEY,
    name          text COLLATE "C" NOT NULL UNIQUE,
    topic_id      bigint NOT NULL,
    -- A google.pubsub.v1.Subscription.
    config        bytea NOT NULL,
    -- The oldest offset that retain_acked_messages can bring back.
    retained_from bigint NOT NULL,
    -- Acknowledged offsets as pairs of start and end. The first pair is 0 and the floor.
    acked         bigint[] NOT NULL,
    -- Microseconds since 1970, as are all times here.
    active_at     bigint NOT NULL
) WITH (fillfactor = 70);

CREATE INDEX IF NOT EXISTS subscriptions_by_topic ON pulsub_local.subscriptions (topic_id, name);

-- One row per Publish call. Within a topic, offsets have no gaps and times never fall.
CREATE TABLE IF NOT EXISTS pulsub_local.batches (
    topic_id     bigint NOT NULL,
    first_offset bigint NOT NULL,
    end_offset   bigint NOT NULL,
    published_at bigint NOT NULL,
    ordering_key bytea NOT NULL,
    -- Each google.pubsub.v1.PubsubMessage, after its length as a varint.
    messages     bytea NOT NULL,
    PRIMARY KEY (topic_id, first_offset)
) WITH (toast_tuple_target = 8160);

ALTER TABLE pulsub_local.batches ALTER messages SET STORAGE EXTERNAL;

CREATE INDEX IF NOT EXISTS batches_by_time ON pulsub_local.batches (topic_id, published_at, first_offset);
