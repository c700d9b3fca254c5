-- Tenants and worker names are ASCII and at most 1,024 bytes each, which a B-tree entry holds.
-- There is no foreign key to tenants: a worker is added, and a tenant deleted, under the catalog's lock.
CREATE TABLE workers (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant     text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    spec       json NOT NULL,
    -- The desired state: false after a stop.
    wanted     boolean NOT NULL,
    -- Set by a fatal error. A failed worker stays down until it is started again.
    failed     boolean NOT NULL DEFAULT false,
    -- The last error and the counters.
    report     json NOT NULL DEFAULT '{}',
    -- The lease. Every write names the token, which a takeover replaces.
    replica_id bigint,
    token      bigint,
    UNIQUE (tenant, name),
    CHECK ((replica_id IS NULL) = (token IS NULL))
) WITH (fillfactor = 50);

UPDATE schema_migrations SET dirty = false;
