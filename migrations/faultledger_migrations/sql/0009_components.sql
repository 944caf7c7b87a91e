CREATE TABLE ledger.components (
    cluster text COLLATE "C",
    kind text COLLATE "C",
    heard_at timestamptz NOT NULL,
    silent boolean NOT NULL DEFAULT false,
    entry uuid NOT NULL DEFAULT gen_random_uuid(),
    position bigint,
    PRIMARY KEY (cluster, kind)
);
