CREATE TABLE ledger.components (
    cluster text COLLATE "C",
    kind text COLLATE "C",
    heard_at timestamptz NOT NULL,
    PRIMARY KEY (cluster, kind)
);
