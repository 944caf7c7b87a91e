-- faultledger_migrations.schema declares the same table, and says what its columns mean.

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

ALTER FUNCTION ledger.store_records RENAME TO store_records_of_0001;

CREATE FUNCTION ledger.store_records(p_cluster text, p_records jsonb) RETURNS void LANGUAGE plpgsql AS $$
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
        GRANT SELECT ON audit.repairs TO faultledger_audit;
    END IF;
END $$;
