CREATE TABLE ledger.campaigns (
    cluster text COLLATE "C",
    started_at timestamptz,
    name text COLLATE "C",
    kind text NOT NULL,
    task text NOT NULL,
    shadow boolean NOT NULL,
    actor text,
    reason text,
    nodes bigint NOT NULL,
    halts text[] NOT NULL,
    finished_at timestamptz,
    failed text[],
    domains text[],
    untested text[],
    PRIMARY KEY (cluster, started_at, name)
);
