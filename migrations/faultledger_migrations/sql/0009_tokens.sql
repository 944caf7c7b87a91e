ALTER TABLE ledger.tokens ADD COLUMN made_by text, ADD COLUMN public_key bytea;

-- Release 0.2.0 put one byte before the SHA-256 of a token that is bound or expires.
UPDATE ledger.tokens SET digest = substring(digest FROM 2) WHERE octet_length(digest) = 33;

ALTER TABLE ledger.tokens ADD COLUMN enrolled_as text COLLATE "C";
CREATE UNIQUE INDEX tokens_by_enrolled_node ON ledger.tokens (cluster, enrolled_as);
ALTER TABLE ledger.heartbeats ADD COLUMN rival_since timestamptz, ADD COLUMN rival_at timestamptz;
