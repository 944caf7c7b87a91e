CREATE TABLE ledger.snapshots (
    cluster text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    state text NOT NULL,
    digest bytea NOT NULL,
    PRIMARY KEY (cluster, position)
);

-- The state at an archive's end becomes a snapshot like any other.
INSERT INTO ledger.snapshots
SELECT cluster, position, state, sha256(int8send(position) || convert_to(state, 'UTF8'))
FROM (
    SELECT cluster, (SELECT max(position) FROM ledger.archives a WHERE a.cluster = s.cluster) AS position,
           json_agg(json_build_array(kind, key, value) ORDER BY kind, key)::text AS state
    FROM ledger.archived_state s GROUP BY cluster
) archived;
DROP TABLE ledger.archived_state;

ALTER TABLE ledger.archives ADD COLUMN records_dropped boolean NOT NULL DEFAULT false;
