ALTER TABLE continuity
    -- When a replica last stopped cleanly, and the last sign of any replica before the latest break.
    ADD stopped_at   timestamptz,
    ADD silent_since timestamptz,
    -- The break may have been a restore that looks like a restart. Google is being asked.
    ADD suspected    boolean NOT NULL DEFAULT false,
    -- The resumed_at of the last break after which Google's resources were compared with the catalog.
    ADD surveyed_for bigint NOT NULL DEFAULT 0,
    -- The replica that leads the recovery.
    ADD leader       bigint NOT NULL DEFAULT 0,
    -- What has come back since the last restore.
    ADD topics        bigint NOT NULL DEFAULT 0,
    ADD partitions    bigint NOT NULL DEFAULT 0,
    ADD subscriptions bigint NOT NULL DEFAULT 0,
    ADD messages      bigint NOT NULL DEFAULT 0,
    ADD namespaces    text[],
    ADD spared        text[],
    ADD topic_names   text[];
UPDATE continuity SET surveyed_for = resumed_at WHERE NOT EXISTS (SELECT FROM unrecovered);

-- What Google was found to retain, which may differ from what the backup says.
ALTER TABLE unrecovered ADD retention_seconds bigint;

-- Subscriptions that were taken back, each with the position at which it began. The ledger may still lack that.
CREATE TABLE unplaced_subscriptions (
    subscription_id bigint PRIMARY KEY REFERENCES subscriptions ON DELETE CASCADE,
    ledger_id       bigint NOT NULL,
    entry           bigint NOT NULL
);

-- What a recovery could not take back: a resource that is still at Google, or else messages that are gone.
CREATE TABLE losses (
    subject     text PRIMARY KEY,
    reason      text NOT NULL,
    is_resource boolean NOT NULL,
    accepted    boolean NOT NULL DEFAULT false
);

UPDATE schema_migrations SET dirty = false;
