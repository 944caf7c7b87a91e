-- faultledger.store.audit_tables declares the same tables, and says what their columns mean.

CREATE TABLE ledger.archives (
    cluster text COLLATE "C",
    position bigint,
    first_at timestamptz NOT NULL,
    at timestamptz NOT NULL,
    seq bigint NOT NULL,
    file text NOT NULL,
    policies text NOT NULL,
    PRIMARY KEY (cluster, position)
);

CREATE TABLE ledger.archived_state (
    cluster text COLLATE "C",
    kind text COLLATE "C",
    key text COLLATE "C",
    value text NOT NULL,
    PRIMARY KEY (cluster, kind, key)
);

CREATE TABLE ledger.backtests (
    id uuid,
    number integer,
    cluster text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    asked_at timestamptz NOT NULL DEFAULT now(),
    first_position bigint NOT NULL,
    last_position bigint NOT NULL,
    candidate text NOT NULL,
    worker text,
    leased_until timestamptz,
    attempts integer NOT NULL DEFAULT 0,
    done bigint NOT NULL DEFAULT 0,
    result text,
    problem text,
    PRIMARY KEY (id, number)
);

CREATE INDEX recoveries_by_job ON ledger.recoveries (cluster, lower(job), job_position, recovery);
