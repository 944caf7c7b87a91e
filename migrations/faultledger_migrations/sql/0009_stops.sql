CREATE TABLE ledger.stops (
    cluster text COLLATE "C" NOT NULL,
    job_position bigint NOT NULL,
    at timestamptz NOT NULL,
    recovery integer NOT NULL,
    seq bigint,
    rule text NOT NULL,
    planned boolean NOT NULL,
    node text,
    gpus jsonb,
    ran bigint,
    hung bigint,
    unsaved bigint,
    reported_at timestamptz,
    failed_at timestamptz,
    ended_at timestamptz,
    requeued_at timestamptz,
    taken jsonb,
    PRIMARY KEY (cluster, job_position, at, recovery)
);

-- Each recovery that stopped its job, as release 0.2.0's review counted it.
INSERT INTO ledger.stops (cluster, job_position, at, recovery, seq, rule, planned, ended_at)
SELECT r.cluster, r.job_position, r.opened_at, r.recovery, d.seq, CASE first.rule WHEN 'agent' THEN 'crash' ELSE first.rule END,
       r.kind = 'stress_test' OR (first.rule = 'hold' AND r.codes = '{}'), r.ended_at
FROM ledger.recoveries r
JOIN ledger.decisions d ON d.cluster = r.cluster AND d.seq = (r.steps -> 0 ->> 'seq')::bigint,
LATERAL (SELECT d.decision::jsonb ->> 'rule' AS rule) first
WHERE NOT r.shadow AND r.kind IN ('fault', 'sub_health', 'stress_test');

DROP INDEX ledger.recoveries_by_job;
DROP VIEW ledger.interruptions, ledger.node_sizes;
DROP FUNCTION ledger.usual_gpus;
