-- Names can be longer than a B-tree entry, so hash indexes keep them unique.
-- Users' maps are json, not jsonb, which cannot hold a NUL character.

-- The id goes into every Google resource name, so that two installations never share one.
CREATE TABLE installation (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id       text NOT NULL,
    seeded   boolean NOT NULL DEFAULT false
);
INSERT INTO installation (id) VALUES (left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 16));

-- Every metadata write locks and bumps this row. The random stamp tells a version from the same number
-- reached again after a restore.
CREATE TABLE catalog_version (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version  bigint NOT NULL,
    stamp    bigint NOT NULL
);
INSERT INTO catalog_version (version, stamp) VALUES (0, 0);

-- What the latest versions touched, so that replicas reload only that.
CREATE TABLE catalog_changes (
    version    bigint PRIMARY KEY,
    stamp      bigint NOT NULL,
    clusters   text[],
    tenants    text[],
    namespaces text[],
    topics     bigint[]
);

CREATE TABLE clusters (
    name text NOT NULL,
    data json,
    EXCLUDE USING hash (name WITH =)
);

CREATE TABLE tenants (
    name             text NOT NULL,
    admin_roles      json NOT NULL,
    allowed_clusters json NOT NULL,
    EXCLUDE USING hash (name WITH =)
);

CREATE TABLE namespaces (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name     text NOT NULL,
    policies json NOT NULL,
    EXCLUDE USING hash (name WITH =)
);

CREATE TABLE topics (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    namespace_id    bigint NOT NULL REFERENCES namespaces,
    name            text NOT NULL,
    -- 0 for a topic that is not partitioned.
    partition_count integer NOT NULL CHECK (partition_count >= 0),
    placement       json NOT NULL,
    properties      json NOT NULL,
    policies        json NOT NULL DEFAULT '{}',
    -- Its ingest, and which of its Google resources have been found missing.
    backing         jsonb NOT NULL DEFAULT '{}',
    -- The catalog version that last changed the topic, its partitions or its subscriptions.
    revision        bigint NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now(),
    EXCLUDE USING hash (name WITH =)
);
CREATE INDEX ON topics (namespace_id);

CREATE FUNCTION refuse_fewer_partitions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING MESSAGE =
        format('partitions only grow: %s cannot go from %s to %s', OLD.name, OLD.partition_count, NEW.partition_count);
END $$;
CREATE TRIGGER partitions_only_grow BEFORE UPDATE OF partition_count ON topics FOR EACH ROW
    WHEN (NEW.partition_count < OLD.partition_count OR (OLD.partition_count = 0 AND NEW.partition_count > 0))
    EXECUTE FUNCTION refuse_fewer_partitions();

-- An offset counts a partition's committed messages from 0, across its ledgers. Next to an offset,
-- "bytes" is the size of all messages before it.
CREATE TABLE partitions (
    id                bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    topic_id          bigint NOT NULL REFERENCES topics ON DELETE CASCADE,
    -- -1 for the only partition of a topic that is not partitioned.
    index             integer NOT NULL CHECK (index >= -1),
    resource          text NOT NULL,
    start_offset      bigint NOT NULL DEFAULT 0,
    start_bytes       bigint NOT NULL DEFAULT 0,
    -- What Google is set to retain, and the time before which an earlier setting may have dropped messages.
    retention_seconds bigint NOT NULL,
    retained_since    timestamptz NOT NULL DEFAULT 'epoch',
    terminated        boolean NOT NULL DEFAULT false,
    -- What deleted subscriptions delivered, so that the topic's counters never fall.
    retired_messages  bigint NOT NULL DEFAULT 0,
    retired_bytes     bigint NOT NULL DEFAULT 0,
    UNIQUE (topic_id, index)
);

-- One row per subscription and partition, with its cursor.
CREATE TABLE subscriptions (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    partition_id bigint NOT NULL REFERENCES partitions ON DELETE CASCADE,
    name         text NOT NULL,
    resource     text NOT NULL,
    properties   json NOT NULL,
    -- One that is not durable is deleted once it has no consumer.
    durable      boolean NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now(),
    -- The first offset that is not acknowledged, and the acknowledged ranges above it.
    mark_offset  bigint NOT NULL,
    mark_bytes   bigint NOT NULL,
    acked_ranges bytea NOT NULL DEFAULT '',
    messages_out bigint NOT NULL DEFAULT 0,
    bytes_out    bigint NOT NULL DEFAULT 0,
    expired      bigint NOT NULL DEFAULT 0,
    -- When it last had a consumer.
    active_at    timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 50);
CREATE UNIQUE INDEX ON subscriptions (partition_id, md5(name));
CREATE INDEX ON subscriptions (created_at) WHERE NOT durable;

-- Messages that stay unacknowledged after Google was told to forget them.
CREATE TABLE parked_messages (
    subscription_id bigint NOT NULL REFERENCES subscriptions ON DELETE CASCADE,
    message_offset  bigint NOT NULL,
    size            integer NOT NULL,
    redeliveries    integer NOT NULL,
    -- 0 for no key, and for no delivery time. The time is in epoch milliseconds.
    key_hash        bigint NOT NULL,
    deliver_at      bigint NOT NULL,
    header          bytea NOT NULL,
    payload         bytea NOT NULL,
    PRIMARY KEY (subscription_id, message_offset)
);

-- A ledger ends where the next begins. Ledgers and segments have no foreign key: there can be millions,
-- so they go with their partition's tombstone and do not hold up a delete.
CREATE TABLE ledgers (
    partition_id bigint NOT NULL,
    id           bigint NOT NULL,
    first_offset bigint NOT NULL,
    first_bytes  bigint NOT NULL,
    opened_at    timestamptz NOT NULL,
    PRIMARY KEY (partition_id, id)
);

-- The sizes and times of a run of messages. Times are epoch milliseconds.
CREATE TABLE segments (
    partition_id bigint NOT NULL,
    first_offset bigint NOT NULL,
    first_bytes  bigint NOT NULL,
    first_time   bigint NOT NULL,
    end_offset   bigint NOT NULL,
    end_bytes    bigint NOT NULL,
    last_time    bigint NOT NULL,
    packed       bytea NOT NULL,
    PRIMARY KEY (partition_id, first_offset)
);
ALTER TABLE segments ALTER packed SET STORAGE PLAIN;
CREATE INDEX ON segments (partition_id, first_time, first_offset);
CREATE INDEX ON segments (partition_id, first_bytes, first_offset);

-- For deduplication. Rows are deleted by their age.
CREATE TABLE producer_sequences (
    partition_id bigint NOT NULL,
    producer     bytea NOT NULL,
    sequence_id  bigint NOT NULL,
    updated_at   timestamptz NOT NULL,
    PRIMARY KEY (partition_id, producer)
);

CREATE TABLE replicas (
    id         bigint PRIMARY KEY,
    url        text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- A replica holds an advisory lock on its id for as long as it is connected. So a killed one is known
-- dead at once, and a paused or cut-off one when its heartbeat expires.
CREATE FUNCTION replica_is_live(replica bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM replicas WHERE id = replica AND expires_at > clock_timestamp())
        AND NOT pg_try_advisory_xact_lock_shared(replica)
$$;

-- Every write of an owner names its token, which a takeover replaces.
CREATE TABLE leases (
    topic_id   bigint PRIMARY KEY REFERENCES topics ON DELETE CASCADE,
    replica_id bigint NOT NULL,
    token      bigint NOT NULL
);

-- The Google resources that a change is making. Without a replica, the change has failed.
CREATE TABLE intents (
    topic_hash bytea PRIMARY KEY,
    topic      text NOT NULL,
    token      bigint NOT NULL,
    replica_id bigint,
    resources  json NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
);

-- Google resources to remove.
CREATE TABLE tombstones (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    resources  json NOT NULL,
    partitions bigint[],
    -- Removals still to do. A create that timed out may land after the first, so an intent's get two.
    passes     integer NOT NULL,
    due_at     timestamptz NOT NULL
);

UPDATE schema_migrations SET dirty = false;
