-- faultledger.store.tables declares the same tables, and says what their columns mean.

CREATE TABLE ledger.clock (
    epoch bigint PRIMARY KEY,
    skew interval NOT NULL
);
INSERT INTO ledger.clock (epoch, skew) VALUES (1, '0');

CREATE TABLE ledger.clusters (
    name text COLLATE "C" PRIMARY KEY,
    imported boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    position bigint NOT NULL DEFAULT 0,
    at timestamptz NOT NULL,
    archived bigint NOT NULL DEFAULT 0,
    stalled boolean NOT NULL DEFAULT false,
    watched_from timestamptz,
    skew interval NOT NULL DEFAULT '0'
) WITH (fillfactor = 20);

CREATE TABLE ledger.log (
    cluster text COLLATE "C",
    position bigint,
    at timestamptz NOT NULL,
    type text COLLATE "C" NOT NULL,
    entry text NOT NULL,
    checksum bigint NOT NULL,
    PRIMARY KEY (cluster, position)
);
CREATE INDEX log_by_type ON ledger.log (cluster, type, position) WHERE type <> 'report';

CREATE TABLE ledger.entry_keys (
    key uuid PRIMARY KEY,
    digest bigint NOT NULL,
    at timestamptz NOT NULL
);
CREATE INDEX entry_keys_by_age ON ledger.entry_keys USING brin (at);

CREATE TABLE ledger.folds (
    cluster text COLLATE "C" PRIMARY KEY,
    epoch uuid NOT NULL DEFAULT gen_random_uuid(),
    position bigint NOT NULL DEFAULT 0,
    at timestamptz,
    engine integer NOT NULL DEFAULT 0,
    next_due timestamptz,
    decided bigint NOT NULL DEFAULT 0,
    last_live bigint NOT NULL DEFAULT 0,
    last_shadow bigint NOT NULL DEFAULT 0,
    published bigint NOT NULL DEFAULT 0,
    pruned bigint NOT NULL DEFAULT 0,
    healthy_at timestamptz,
    leased_to text,
    leased_until timestamptz,
    fold_problem text,
    publish_problem text
) WITH (fillfactor = 20);

-- A storm rewrites the same rows again and again. With room on their pages, and no index on what changes, Postgres
-- does that without touching an index, and without waiting for a vacuum to reuse the space.
CREATE TABLE ledger.state (
    cluster text COLLATE "C",
    kind text COLLATE "C",
    key text COLLATE "C",
    value text NOT NULL,
    PRIMARY KEY (cluster, kind, key)
) WITH (fillfactor = 60);

CREATE TABLE ledger.state_changes (
    cluster text COLLATE "C",
    position bigint,
    kinds text NOT NULL,
    keys jsonb NOT NULL,
    PRIMARY KEY (cluster, position)
);

CREATE TABLE ledger.decisions (
    cluster text COLLATE "C",
    seq bigint,
    at timestamptz NOT NULL,
    position bigint NOT NULL,
    by_timer boolean NOT NULL,
    shadow boolean NOT NULL,
    action text COLLATE "C" NOT NULL,
    node_key text COLLATE "C",
    decision text NOT NULL,
    PRIMARY KEY (cluster, seq)
);
CREATE INDEX decisions_by_position ON ledger.decisions (cluster, position);
CREATE INDEX decisions_by_node ON ledger.decisions (cluster, node_key, seq) WHERE node_key IS NOT NULL;
CREATE INDEX decisions_in_shadow ON ledger.decisions (cluster, seq) WHERE shadow;
CREATE INDEX decisions_resync ON ledger.decisions (cluster, seq) WHERE action = 'resync';

CREATE TABLE ledger.faults (
    cluster text COLLATE "C",
    position bigint,
    state_key text COLLATE "C" NOT NULL,
    node_key text COLLATE "C" NOT NULL,
    node text NOT NULL,
    device text,
    code text NOT NULL,
    level text NOT NULL,
    hardware boolean NOT NULL,
    opened_at timestamptz NOT NULL,
    visible_at timestamptz,
    closed_at timestamptz,
    closed_by text,
    repeats bigint NOT NULL,
    hidden_by text,
    counted text,
    PRIMARY KEY (cluster, position)
);
CREATE INDEX faults_by_node ON ledger.faults (cluster, node_key, position);

CREATE TABLE ledger.outages (
    cluster text COLLATE "C",
    started_seq bigint,
    node_key text COLLATE "C" NOT NULL,
    node text NOT NULL,
    started_at timestamptz NOT NULL,
    reason text NOT NULL,
    ended_at timestamptz,
    ended_seq bigint,
    ended_by text,
    PRIMARY KEY (cluster, started_seq)
);
CREATE INDEX outages_by_node ON ledger.outages (cluster, node_key, started_seq);

CREATE TABLE ledger.jobs (
    cluster text COLLATE "C",
    position bigint,
    job text NOT NULL,
    started_at timestamptz NOT NULL,
    ended_at timestamptz,
    state text NOT NULL,
    health text NOT NULL,
    pods integer NOT NULL,
    ranks integer NOT NULL,
    faulty_ranks integer[] NOT NULL,
    faulty_nodes text[] NOT NULL,
    recoveries integer NOT NULL,
    PRIMARY KEY (cluster, position)
);

CREATE TABLE ledger.recoveries (
    cluster text COLLATE "C",
    job_position bigint,
    recovery integer,
    job text NOT NULL,
    kind text NOT NULL,
    hardware boolean NOT NULL,
    shadow boolean NOT NULL,
    opened_at timestamptz NOT NULL,
    ended_at timestamptz,
    outcome text,
    ranks integer[] NOT NULL,
    nodes text[] NOT NULL,
    codes text[] NOT NULL,
    steps jsonb NOT NULL,
    PRIMARY KEY (cluster, job_position, recovery)
);

CREATE TABLE ledger.notes (
    cluster text COLLATE "C",
    number bigint,
    at timestamptz NOT NULL,
    position bigint NOT NULL,
    kind text NOT NULL,
    text text NOT NULL,
    node_key text COLLATE "C",
    device text,
    code text,
    job text,
    PRIMARY KEY (cluster, number)
);
CREATE INDEX notes_by_node ON ledger.notes (cluster, node_key, number) WHERE node_key IS NOT NULL;

CREATE TABLE ledger.tokens (
    name text COLLATE "C" PRIMARY KEY,
    digest bytea NOT NULL,
    role text NOT NULL,
    cluster text COLLATE "C",
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX tokens_by_digest ON ledger.tokens (digest);

CREATE TABLE ledger.workers (
    name text COLLATE "C" PRIMARY KEY,
    engine integer NOT NULL,
    seen_at timestamptz NOT NULL
);

CREATE FUNCTION ledger.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'ledger.% is append-only: % is refused', TG_TABLE_NAME, TG_OP
        USING ERRCODE = 'insufficient_privilege';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger.decisions
    FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON ledger.log
    FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_change();

-- The one exception: `archive` declares itself, and deletes only what it has marked as archived.
CREATE TRIGGER only_archive_deletes BEFORE DELETE ON ledger.log
    FOR EACH STATEMENT WHEN (current_setting('faultledger.archiving', true) IS DISTINCT FROM 'on')
    EXECUTE FUNCTION ledger.refuse_change();

CREATE FUNCTION ledger.refuse_unarchived() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM deleted d JOIN ledger.clusters c ON c.name = d.cluster WHERE d.position > c.archived) THEN
        RAISE EXCEPTION 'ledger.log is append-only: these entries are not archived'
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER only_archived_entries AFTER DELETE ON ledger.log REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_unarchived();
