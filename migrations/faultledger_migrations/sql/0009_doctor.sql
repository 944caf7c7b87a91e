ALTER TABLE ledger.heartbeats ADD COLUMN can text;
ALTER TABLE ledger.components ADD COLUMN can text;

CREATE TABLE ledger.backups (
    at timestamptz PRIMARY KEY,
    place text NOT NULL
);
