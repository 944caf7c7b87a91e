-- faultledger_migrations.schema declares the same tables, and says what their columns mean.

CREATE TABLE ledger.repairs (
    cluster text COLLATE "C",
    seq bigint,
    node_key text COLLATE "C" NOT NULL,
    node text NOT NULL,
    device text,
    step text NOT NULL,
    shadow boolean NOT NULL,
    ordered_at timestamptz NOT NULL,
    codes text[] NOT NULL,
    reason text NOT NULL,
    claimed_by text,
    claimed_at timestamptz,
    ended_at timestamptz,
    outcome text,
    message text,
    PRIMARY KEY (cluster, seq)
);
CREATE INDEX repairs_by_node ON ledger.repairs (cluster, node_key, seq);

CREATE TABLE ledger.incidents (
    cluster text COLLATE "C",
    incident bigint,
    domain text NOT NULL,
    shadow boolean NOT NULL,
    began_at timestamptz NOT NULL,
    opened_at timestamptz NOT NULL,
    closed_at timestamptz,
    codes text[] NOT NULL,
    nodes text[] NOT NULL,
    jobs text[] NOT NULL,
    suspects text[] NOT NULL,
    PRIMARY KEY (cluster, incident)
);

ALTER TABLE ledger.jobs ADD COLUMN owner text, ADD COLUMN account text, ADD COLUMN name text;

ALTER FUNCTION ledger.store_records RENAME TO store_records_of_0001;

CREATE FUNCTION ledger.store_records(p_cluster text, p_records jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_job record;
BEGIN
    PERFORM ledger.store_records_of_0001(p_cluster, p_records);
    IF p_records ? 'repairs' THEN
        INSERT INTO ledger.repairs
        SELECT p_cluster, seq, node_key, node, device, step, shadow, ledger.from_micros(ordered_at), codes, reason,
               claimed_by, ledger.from_micros(claimed_at), ledger.from_micros(ended_at), outcome, message
        FROM jsonb_to_recordset(p_records -> 'repairs') AS r (
            seq bigint, node_key text, node text, device text, step text, shadow boolean, ordered_at bigint,
            codes text[], reason text, claimed_by text, claimed_at bigint, ended_at bigint, outcome text, message text)
        ON CONFLICT (cluster, seq) DO UPDATE SET
            node_key = excluded.node_key, node = excluded.node, device = excluded.device, claimed_by = excluded.claimed_by,
            claimed_at = excluded.claimed_at, ended_at = excluded.ended_at, outcome = excluded.outcome,
            message = excluded.message;
    END IF;
    IF p_records ? 'incidents' THEN
        INSERT INTO ledger.incidents
        SELECT p_cluster, incident, domain, shadow, ledger.from_micros(began_at), ledger.from_micros(opened_at),
               ledger.from_micros(closed_at), codes, nodes, jobs, suspects
        FROM jsonb_to_recordset(p_records -> 'incidents') AS r (
            incident bigint, domain text, shadow boolean, began_at bigint, opened_at bigint, closed_at bigint,
            codes text[], nodes text[], jobs text[], suspects text[])
        ON CONFLICT (cluster, incident) DO UPDATE SET
            shadow = excluded.shadow, closed_at = excluded.closed_at, codes = excluded.codes, nodes = excluded.nodes,
            jobs = excluded.jobs, suspects = excluded.suspects;
    END IF;
    -- One by one, since a join might be planned as a scan of all the cluster's jobs.
    FOR v_job IN
        SELECT * FROM jsonb_to_recordset(p_records -> 'jobs') AS r ("position" bigint, "user" text, account text, name text)
        WHERE coalesce(r."user", r.account, r.name) IS NOT NULL
    LOOP
        UPDATE ledger.jobs SET owner = v_job."user", account = v_job.account, name = v_job.name
        WHERE cluster = p_cluster AND position = v_job.position;
    END LOOP;
END $$;

CREATE VIEW audit.repairs AS
SELECT cluster, seq, node, node_key, device, step, shadow, ordered_at, codes, reason, claimed_by, claimed_at, ended_at,
       outcome, message
FROM ledger.repairs;

COMMENT ON VIEW audit.repairs IS 'A row for each reset, reboot, check and call for a person.';
COMMENT ON COLUMN audit.repairs.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.repairs.seq IS 'The decision that asked for it.';
COMMENT ON COLUMN audit.repairs.node IS 'The node''s name, as the inventory spells it, else as first reported.';
COMMENT ON COLUMN audit.repairs.node_key IS 'The node''s name in lower case. Filter and join on this: it is indexed.';
COMMENT ON COLUMN audit.repairs.device IS 'The device''s id; null for the whole node.';
COMMENT ON COLUMN audit.repairs.step IS 'reset, reboot, verify, escalate or overdue.';
COMMENT ON COLUMN audit.repairs.shadow IS 'True in shadow mode, where nothing goes to the live stream.';
COMMENT ON COLUMN audit.repairs.ordered_at IS 'When it was asked for.';
COMMENT ON COLUMN audit.repairs.codes IS 'The fault codes behind it.';
COMMENT ON COLUMN audit.repairs.reason IS 'Why, in words.';
COMMENT ON COLUMN audit.repairs.claimed_by IS 'The executor that claimed the repair.';
COMMENT ON COLUMN audit.repairs.claimed_at IS 'When it did.';
COMMENT ON COLUMN audit.repairs.ended_at IS 'Null while it is outstanding.';
COMMENT ON COLUMN audit.repairs.outcome IS
    'done, passed, failed, not_run, timed_out, cancelled, replaced (by a reboot), or lifted (a person is no longer needed).';
COMMENT ON COLUMN audit.repairs.message IS 'What the answer or the order said.';

CREATE VIEW audit.incidents AS
SELECT cluster, incident, domain, shadow, began_at, opened_at, closed_at, codes, nodes, jobs, suspects FROM ledger.incidents;

COMMENT ON VIEW audit.incidents IS 'A row for each time that one cause hit many nodes of a domain.';
COMMENT ON COLUMN audit.incidents.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.incidents.incident IS 'Its number within the cluster.';
COMMENT ON COLUMN audit.incidents.domain IS 'What the nodes share, such as leaf=leaf10.';
COMMENT ON COLUMN audit.incidents.shadow IS 'True if it was opened in shadow mode alone.';
COMMENT ON COLUMN audit.incidents.began_at IS 'When its first fault showed.';
COMMENT ON COLUMN audit.incidents.opened_at IS 'When it was recognised.';
COMMENT ON COLUMN audit.incidents.closed_at IS 'Null while it is open.';
COMMENT ON COLUMN audit.incidents.codes IS 'The fault codes that its nodes shared.';
COMMENT ON COLUMN audit.incidents.nodes IS 'All that had such a fault, those that joined later included.';
COMMENT ON COLUMN audit.incidents.jobs IS 'The jobs that ran on them.';
COMMENT ON COLUMN audit.incidents.suspects IS 'Nodes of the domain that had another hardware fault at the time.';

CREATE OR REPLACE VIEW audit.jobs AS
SELECT cluster, position, job, started_at, ended_at, state, health, pods, ranks, faulty_ranks, faulty_nodes, recoveries,
       owner, account, name
FROM ledger.jobs;

COMMENT ON COLUMN audit.jobs.owner IS 'The user of its job entry.';
COMMENT ON COLUMN audit.jobs.account IS 'The account of its job entry.';
COMMENT ON COLUMN audit.jobs.name IS 'What its owner calls it.';

-- The state has the present grounds of a standing, where they are no longer those of its decision.
CREATE OR REPLACE VIEW audit.standings AS
SELECT h.cluster, h.node, h.node_key, h.device, h.action, h.wanted,
       CASE WHEN t.present IS NULL THEN h.level ELSE t.present ->> 'level' END AS level,
       CASE WHEN t.present IS NULL THEN h.codes ELSE ARRAY(SELECT jsonb_array_elements_text(t.present -> 'codes')) END AS codes,
       coalesce(t.present ->> 'rule', h.rule) AS rule, coalesce(t.present ->> 'reason', h.reason) AS reason, h.seq, h.since,
       (SELECT o.started_at FROM ledger.outages o
        WHERE o.cluster = h.cluster AND o.node_key = h.node_key AND o.ended_at IS NULL LIMIT 1) AS out_since
FROM audit.standing_history h
LEFT JOIN LATERAL (
    SELECT target -> 'present' AS present
    FROM ledger.state s, jsonb_each(s.value::jsonb -> 'targets') AS targets (device, target)
    WHERE s.cluster = h.cluster AND s.kind = 'node' AND s.key = h.node_key AND (target -> 'seq')::bigint = h.seq
) t ON true
WHERE h.until IS NULL AND h.action <> 'release';

COMMENT ON COLUMN audit.standings.level IS 'The fault level that holds it there now.';
COMMENT ON COLUMN audit.standings.codes IS 'The fault codes that hold it there now.';
COMMENT ON COLUMN audit.standings.reason IS 'What holds it there now, in words.';
COMMENT ON COLUMN audit.standings.out_since IS 'When the node went out of service; null if it is in service.';

DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_roles WHERE rolname = 'faultledger_audit') THEN
        GRANT SELECT ON audit.repairs, audit.incidents TO faultledger_audit;
    END IF;
END $$;
