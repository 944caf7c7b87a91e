-- docs/review.md defines these figures. faultledger_migrations.schema declares the tables.

CREATE TABLE ledger.gpu_counts (
    cluster text COLLATE "C",
    seq bigint,
    at timestamptz NOT NULL,
    gpus jsonb NOT NULL,
    same_as bigint,
    PRIMARY KEY (cluster, seq)
);

ALTER TABLE ledger.notes ADD COLUMN level_before text, ADD COLUMN level_after text, ADD COLUMN message text;

ALTER FUNCTION ledger.store_records RENAME TO store_records_of_0004;

-- The older function finds the notes stored, and passes over them. Taking them out for it would copy all the records.
CREATE FUNCTION ledger.store_records(p_cluster text, p_records jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF p_records ? 'notes' THEN
        INSERT INTO ledger.notes
        SELECT p_cluster, number, ledger.from_micros(at), r.position, kind, r.text, node_key, device, code, job,
               level_before, level_after, message
        FROM jsonb_to_recordset(p_records -> 'notes') AS r (
            number bigint, at bigint, "position" bigint, kind text, "text" text, node_key text, device text, code text,
            job text, level_before text, level_after text, message text)
        ON CONFLICT DO NOTHING;
    END IF;
    PERFORM ledger.store_records_of_0004(p_cluster, p_records);
    IF p_records ? 'gpu_counts' THEN
        INSERT INTO ledger.gpu_counts
        SELECT p_cluster, seq, ledger.from_micros(at), gpus, same_as
        FROM jsonb_to_recordset(p_records -> 'gpu_counts') AS r (seq bigint, at bigint, gpus jsonb, same_as bigint)
        ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- The nodes whose devices the inventory knows today. An instance of a GPU is not one more.
CREATE VIEW ledger.node_sizes AS
SELECT s.cluster, s.key AS node_key, counted.gpus
FROM ledger.state s, LATERAL (
    SELECT count(*) AS gpus FROM jsonb_each(s.value::jsonb -> 'devices') AS device WHERE NOT device.value ? 'parent'
) counted
WHERE s.kind = 'inventory' AND counted.gpus > 0;

CREATE FUNCTION ledger.usual_gpus(p_cluster text) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(mode() WITHIN GROUP (ORDER BY gpus DESC), 8) FROM ledger.node_sizes WHERE cluster = p_cluster
$$;

-- Each time in which a fault showed at a level that keeps its node out. Its record has only the last level.
CREATE VIEW ledger.fault_spells AS
SELECT f.cluster, f.node_key, f.position, f.code, f.visible_at, f.closed_at,
       tstzrange(f.visible_at, f.closed_at) * tstzrange(changes.times[place - 1], changes.times[place]) AS during
FROM ledger.faults f,
LATERAL (
    SELECT array_agg(n.at ORDER BY n.number) AS times,
           (array_agg(n.level_before ORDER BY n.number))[1:1] || array_agg(n.level_after ORDER BY n.number) AS levels
    FROM ledger.notes n
    WHERE n.cluster = f.cluster AND n.node_key = f.node_key AND n.position = f.position AND n.level_after IS NOT NULL
) changes,
unnest(coalesce(changes.levels, ARRAY[f.level])) WITH ORDINALITY AS had (level, place)
WHERE f.visible_at < coalesce(f.closed_at, 'infinity')
  AND had.level IN ('FreeRestartNPU', 'RestartNPU', 'PreSeparateNPU', 'SeparateNPU', 'ManuallySeparateNPU');

-- Each outage, with the times in it at which only holds and windows kept the node out, and the first cause of the rest.
CREATE VIEW ledger.outage_causes AS
SELECT o.*, standings.holds, standings.cause_positions, standings.quarantine_causes, standings.quarantine_times,
       coalesce(standings.held, '{}') - coalesce(standings.faulty, '{}') - coalesce(unseen.faulty, '{}') AS planned,
       coalesce(standings.cause, unseen.cause) AS cause, least(standings.first_at, unseen.first_at) AS out_at
FROM ledger.outages o,
LATERAL (
    SELECT range_agg(during) FILTER (WHERE is_planned) AS held, range_agg(during) FILTER (WHERE NOT is_planned) AS faulty,
           (array_agg(rule ORDER BY seq) FILTER (WHERE is_planned))[1] AS holds,
           (array_agg(coalesce(nullif(array_to_string(codes, ' + '), ''), rule) ORDER BY seq) FILTER (WHERE NOT is_planned))[1]
               AS cause,
           (jsonb_agg(causes ORDER BY seq) FILTER (WHERE NOT is_planned)) -> 0 AS cause_positions,
           min(lower(during)) FILTER (WHERE NOT is_planned) AS first_at,
           array_agg(array_to_string(codes, ' + ')) FILTER (WHERE is_quarantine) AS quarantine_causes,
           array_agg(during) FILTER (WHERE is_quarantine) AS quarantine_times
    FROM (
        SELECT d.seq, d.action, j.rule, j.codes, j.causes, tstzrange(d.at, lead(d.at) OVER target) AS during,
               j.codes <> '{}' AND (j.rule <> 'level' OR j.level = 'ManuallySeparateNPU') AS is_quarantine,
               -- The wait for a check belongs to what came before it.
               CASE WHEN j.rule = 'checks' AND j.level IS NULL THEN coalesce(lag(j.rule) OVER target, '') ELSE j.rule END
                   IN ('hold', 'window') AS is_planned
        FROM ledger.decisions d,
             jsonb_to_record(d.decision::jsonb) AS j (device text, rule text, level text, codes text[], causes jsonb)
        WHERE d.cluster = o.cluster AND d.node_key = o.node_key AND NOT d.shadow
          AND d.seq BETWEEN o.started_seq AND coalesce(o.ended_seq, 9223372036854775807)
          AND d.action IN ('release', 'degrade', 'cordon', 'isolate')
        WINDOW target AS (PARTITION BY ledger.device_key(j.device) ORDER BY d.seq)
    ) spells
    WHERE action IN ('cordon', 'isolate')
) standings,
-- A fault or a failed check makes no decision on a target that a hold has at that standing already.
LATERAL (
    SELECT range_agg(during) AS faulty, (array_agg(cause ORDER BY during))[1] AS cause, min(lower(during)) AS first_at
    FROM (
        SELECT f.code AS cause, f.during
        FROM ledger.fault_spells f
        WHERE f.cluster = o.cluster AND f.node_key = o.node_key
          AND f.visible_at < coalesce(o.ended_at, 'infinity') AND coalesce(f.closed_at, 'infinity') > o.started_at
        UNION ALL
        SELECT coalesce(nullif(array_to_string(r.codes, ' + '), ''), 'checks'), tstzrange(r.ordered_at, r.ended_at)
        FROM ledger.repairs r
        WHERE r.cluster = o.cluster AND r.node_key = o.node_key AND NOT r.shadow AND r.step IN ('reset', 'reboot', 'escalate')
    ) troubles
    WHERE standings.holds IS NOT NULL AND during && tstzrange(o.started_at, o.ended_at)
) unseen;

-- Each outage, cut where its cause changes. That is the fault that has kept the node out for longest and still does;
-- with none, a quarantine that a decision names; with neither, the cause before.
CREATE VIEW ledger.outage_stretches AS
SELECT o.cluster, o.started_seq, o.node_key, o.node, o.started_at, o.ended_at, o.holds, o.planned, s.cause, s.times
FROM ledger.outage_causes o,
LATERAL (
    WITH grounds AS (
        SELECT true AS is_fault, f.position, f.code AS cause, f.during
        FROM ledger.fault_spells f
        WHERE f.cluster = o.cluster AND f.node_key = o.node_key
          AND f.visible_at < coalesce(o.ended_at, 'infinity') AND coalesce(f.closed_at, 'infinity') > o.started_at
        UNION ALL
        SELECT false, place, cause, during
        FROM unnest(o.quarantine_causes, o.quarantine_times) WITH ORDINALITY AS quarantines (cause, during, place)
    ), turns AS (  -- Each has its turn once the earlier ones of its kind have ended.
        SELECT cause,
               multirange(during * tstzrange(o.started_at, o.ended_at)
                          * tstzrange(max(coalesce(upper(during), 'infinity')) OVER earlier, 'infinity'))
               - CASE WHEN is_fault THEN '{}' ELSE coalesce(range_agg(during) FILTER (WHERE is_fault) OVER (), '{}') END AS times
        FROM grounds WHERE NOT isempty(during)
        WINDOW earlier AS (PARTITION BY is_fault ORDER BY lower(during), position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ), stretches AS (
        SELECT cause, tstzrange(since, lead(since, 1, o.ended_at) OVER (ORDER BY since, is_turn)) AS during
        FROM (
            SELECT o.cause, o.started_at AS since, false AS is_turn
            UNION ALL SELECT cause, lower(turn), true FROM turns, unnest(times) AS turn
        ) starts
    )
    SELECT cause, range_agg(during) AS times FROM stretches WHERE NOT isempty(during) GROUP BY cause
) s;

-- Each recovery that stopped its job.
CREATE VIEW ledger.interruptions AS
SELECT r.cluster, first.seq, r.opened_at, r.ended_at, r.job, r.job_position, j.owner, j.account, j.pods, j.ranks, r.nodes,
       why.planned, blamed.node,
       coalesce(own.codes, nullif(array_to_string(r.codes, ' + '), ''), CASE first.rule WHEN 'agent' THEN 'crash' END, first.rule)
           AS cause
FROM ledger.recoveries r
JOIN ledger.jobs j ON j.cluster = r.cluster AND j.position = r.job_position,
LATERAL (
    SELECT d.seq, d.decision::jsonb ->> 'rule' AS rule FROM ledger.decisions d
    WHERE d.cluster = r.cluster AND d.seq = (r.steps -> 0 ->> 'seq')::bigint LIMIT 1
) first,
LATERAL (SELECT r.kind = 'stress_test' OR (first.rule = 'hold' AND r.codes = '{}') AS planned) why,
LATERAL (
    SELECT CASE WHEN (r.hardware OR r.kind = 'sub_health') AND NOT EXISTS (  -- A node is not to blame for its switch.
        SELECT FROM ledger.incidents i
        WHERE i.cluster = r.cluster AND r.opened_at BETWEEN i.began_at AND coalesce(i.closed_at, 'infinity')
          AND i.codes && r.codes AND r.nodes[1] = ANY (i.nodes)
    ) THEN r.nodes[1] END AS node
) blamed,
LATERAL (  -- Nor for the codes of the nodes that joined the recovery.
    SELECT string_agg(listed.code, ' + ' ORDER BY listed.place) AS codes
    FROM unnest(r.codes) WITH ORDINALITY AS listed (code, place)
    WHERE cardinality(r.nodes) > 1 AND (
        SELECT true FROM ledger.faults f
        WHERE f.cluster = r.cluster AND f.node_key = lower(blamed.node) AND f.code = listed.code
          AND f.opened_at <= coalesce(r.ended_at, 'infinity') AND coalesce(f.closed_at, 'infinity') >= r.opened_at
        LIMIT 1)
) own
WHERE NOT r.shadow AND r.kind IN ('fault', 'sub_health', 'stress_test');

-- Every stretch is cut to the period first, and who gets a GPU never depends on the period, so periods add up.
-- The planner cannot guess how many rows these steps give, and would compile the query or join them in nested loops.
CREATE FUNCTION audit.losses_between(
    of_cluster text, period_start timestamptz, period_end timestamptz, gpus_per_node integer DEFAULT NULL
) RETURNS TABLE (
    since timestamptz, until timestamptz, gpus float, gpu_hours float, node_out boolean, planned boolean, cause text,
    node text, job text, owner text, account text, assumed boolean, outage_seq bigint, recovery_seq bigint
) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_nestloop = off SET work_mem = '64MB' AS $$
WITH period AS MATERIALIZED (
    SELECT tstzrange(least(coalesce(period_start, '-infinity'), bound), bound) AS whole,
           coalesce(gpus_per_node, ledger.usual_gpus(of_cluster)) AS usual_gpus
    FROM audit.clusters c, least(period_end, c.observed_until) AS bound
    WHERE c.cluster = of_cluster
), sizes AS MATERIALIZED (
    SELECT node_key, gpus FROM ledger.node_sizes WHERE cluster = of_cluster
), spells AS MATERIALIZED (  -- Those of one node never overlap.
    SELECT row_number() OVER () AS spell, o.started_seq, o.node_key, o.node, part.planned, part.cause, during,
           coalesce(known.gpus, p.usual_gpus) AS gpus, known.gpus IS NULL AS assumed
    FROM period p
    JOIN ledger.outage_stretches o ON o.cluster = of_cluster AND tstzrange(o.started_at, o.ended_at) && p.whole
    LEFT JOIN ledger.gpu_counts counted ON counted.cluster = of_cluster AND counted.seq = o.started_seq
    LEFT JOIN sizes ON sizes.node_key = o.node_key,
    LATERAL (SELECT coalesce((counted.gpus -> o.node_key)::numeric, sizes.gpus) AS gpus) known,
    LATERAL (SELECT o.times * multirange(p.whole) AS out_for) cut,
    LATERAL (VALUES (true, o.holds, out_for * o.planned), (false, o.cause, out_for - o.planned)) AS part (planned, cause, times),
    unnest(part.times) AS during
), stops AS MATERIALIZED (
    SELECT i.*, tstzrange(i.opened_at, i.ended_at) * p.whole AS during,
           -- Release 0.1.0 kept no placement: the job's last size is spread evenly, and only faulty nodes have names.
           coalesce(counted.gpus, (
               SELECT jsonb_object_agg(coalesce(lower(i.nodes[pod]), ' ' || i.seq || '/' || pod), share.gpus)
               FROM generate_series(1, i.pods) AS pod, (
                   SELECT CASE WHEN i.ranks > i.pods OR EXISTS (
                       SELECT FROM ledger.log l
                       WHERE l.cluster = of_cluster AND l.position = i.job_position AND l.entry::jsonb @? '$.nodes[*].devices[0]'
                   ) THEN i.ranks::numeric / i.pods END AS gpus
               ) share
           )) AS placement, counted.gpus IS NULL AS is_estimate
    FROM period p
    JOIN ledger.interruptions i ON i.cluster = of_cluster AND tstzrange(i.opened_at, i.ended_at) && p.whole
    LEFT JOIN ledger.gpu_counts own ON own.cluster = of_cluster AND own.seq = i.seq
    LEFT JOIN ledger.gpu_counts counted ON counted.cluster = of_cluster AND counted.seq = coalesce(own.same_as, own.seq)
), claims AS MATERIALIZED (
    SELECT s.seq, pod.node_key COLLATE "C", s.during, coalesce(pod.gpus::numeric, size.gpus) AS gpus, size.gpus AS node_gpus,
           s.is_estimate OR (pod.gpus IS NULL AND sizes.gpus IS NULL) AS assumed,
           coalesce(max(upper(s.during)) OVER earlier > lower(s.during) OR lead(lower(s.during)) OVER earlier < upper(s.during),
                    false) AS is_shared
    FROM period p, stops s, jsonb_each_text(s.placement) AS pod (node_key, gpus)
    LEFT JOIN sizes ON sizes.node_key = pod.node_key,
    LATERAL (SELECT coalesce(sizes.gpus, p.usual_gpus) AS gpus) size
    WINDOW earlier AS (PARTITION BY pod.node_key COLLATE "C" ORDER BY lower(s.during) ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), slices AS (  -- Where jobs stand still on one node at once, they get its GPUs in the order in which they stopped.
    SELECT node_key, tstzrange(at, lead(at) OVER (PARTITION BY node_key ORDER BY at)) AS during
    FROM (SELECT DISTINCT node_key, unnest(ARRAY[lower(during), upper(during)]) AS at FROM claims WHERE is_shared) edges
), pods AS MATERIALIZED (
    SELECT seq, node_key, during, gpus, assumed FROM claims WHERE NOT is_shared
    UNION ALL
    SELECT c.seq, c.node_key, s.during,
           greatest(0, least(c.gpus, greatest(c.node_gpus, c.gpus) - (sum(c.gpus) OVER in_order - c.gpus))), c.assumed
    FROM claims c JOIN slices s ON s.node_key = c.node_key AND c.during @> s.during
    WHERE c.is_shared
    WINDOW in_order AS (PARTITION BY c.node_key, s.during ORDER BY c.seq)
), both_at_once AS MATERIALIZED (  -- A stopped job's GPUs on a node that is out. These are taken from each of the two.
    SELECT s.spell, p.seq, s.during * p.during AS during, p.gpus, p.assumed
    FROM spells s JOIN pods p ON p.node_key = s.node_key AND p.during && s.during
), parts AS (
    SELECT spell, NULL::bigint AS seq, during, gpus, assumed FROM spells
    UNION ALL SELECT b.spell, NULL, b.during, -b.gpus, s.assumed FROM both_at_once b JOIN spells s USING (spell)
    UNION ALL SELECT NULL, seq, during, sum(gpus), assumed FROM pods GROUP BY seq, during, assumed
    UNION ALL SELECT NULL, seq, during, -gpus, assumed FROM both_at_once
    UNION ALL SELECT spell, seq, during, gpus, assumed FROM both_at_once
), steps AS (
    SELECT spell, seq, assumed, edge.at AS since, lead(edge.at) OVER by_time AS until, sum(sum(edge.change)) OVER by_time AS gpus
    FROM parts, LATERAL (VALUES (lower(during), gpus), (upper(during), -gpus)) AS edge (at, change)
    GROUP BY spell, seq, assumed, edge.at
    HAVING sum(edge.change) <> 0
    WINDOW by_time AS (PARTITION BY spell, seq, assumed ORDER BY edge.at)
)
SELECT t.since, t.until, t.gpus::float, (t.gpus * extract(epoch FROM t.until - t.since) / 3600)::float, t.spell IS NOT NULL,
       coalesce(o.planned, r.planned), coalesce(o.cause, r.cause, 'unknown'), coalesce(o.node, r.node), r.job, r.owner,
       r.account, t.assumed, o.started_seq, r.seq
FROM steps t LEFT JOIN spells o USING (spell) LEFT JOIN stops r USING (seq)
WHERE t.gpus > 1e-9
$$;

COMMENT ON FUNCTION audit.losses_between IS
    'The rows of audit.losses for one cluster, cut to a period. A null start or end is no bound.';

CREATE VIEW audit.losses AS
SELECT c.name AS cluster, l.* FROM ledger.clusters c, audit.losses_between(c.name, NULL, NULL) l;

COMMENT ON VIEW audit.losses IS 'A row for each stretch in which some GPUs did no work. No GPU-hour is in two rows.';
COMMENT ON COLUMN audit.losses.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.losses.since IS 'When the stretch began.';
COMMENT ON COLUMN audit.losses.until IS 'When it ended; the present, if it goes on.';
COMMENT ON COLUMN audit.losses.gpus IS 'How many. An instance of a GPU is a fraction.';
COMMENT ON COLUMN audit.losses.gpu_hours IS 'gpus times the stretch''s length.';
COMMENT ON COLUMN audit.losses.node_out IS 'True if their node was out of service; false for a stopped job''s sound nodes.';
COMMENT ON COLUMN audit.losses.planned IS 'True for holds, windows and stress tests.';
COMMENT ON COLUMN audit.losses.cause IS 'The fault codes that held during it; else crash, hold, window, stress_test or another rule.';
COMMENT ON COLUMN audit.losses.node IS 'The node that was out, or whose fault stopped the job. Null for a crash or an incident.';
COMMENT ON COLUMN audit.losses.job IS 'The job that stood still on these GPUs, if any.';
COMMENT ON COLUMN audit.losses.owner IS 'That job''s user.';
COMMENT ON COLUMN audit.losses.account IS 'That job''s account.';
COMMENT ON COLUMN audit.losses.assumed IS 'True if the number of GPUs is not known, and is assumed.';
COMMENT ON COLUMN audit.losses.outage_seq IS 'Joins to outages.started_seq.';
COMMENT ON COLUMN audit.losses.recovery_seq IS 'The first decision of the job''s recovery.';

-- The entries in which a person acted on a node: an order, or an answer from the console to a repair or a check.
CREATE VIEW ledger.deeds_of_people AS
SELECT cluster, lower(entry::jsonb ->> 'node') COLLATE "C" AS node_key, position
FROM ledger.log
WHERE type IN ('hold', 'unhold', 'release', 'retire', 'repair', 'check')
  AND (type NOT IN ('repair', 'check') OR entry LIKE '%"source":"console"%')
UNION ALL  -- These name no node, so their decisions do.
SELECT l.cluster, d.node_key, l.position
FROM ledger.log l JOIN ledger.decisions d ON d.cluster = l.cluster AND d.position = l.position AND NOT d.by_timer
WHERE l.type IN ('incident', 'resume_checks') AND d.node_key IS NOT NULL;

-- The decisions with which a whole node was retired. They say `release`, and bring nothing back.
CREATE VIEW ledger.retirements AS
SELECT d.cluster, d.seq
FROM ledger.decisions d, jsonb_to_record(d.decision::jsonb) AS j (rule text, device text)
-- A device's decision does not say whether the whole node was retired. With the order archived, the inventory does.
WHERE j.rule = 'retire' AND coalesce(
    (SELECT l.entry::jsonb ->> 'device' IS NULL FROM ledger.log l WHERE l.cluster = d.cluster AND l.position = d.position),
    j.device IS NULL
    OR NOT EXISTS (SELECT FROM ledger.state s WHERE s.cluster = d.cluster AND s.kind = 'inventory' AND s.key = d.node_key));

CREATE VIEW audit.returns AS
SELECT o.cluster, o.node, o.node_key, o.started_seq, o.cause, fault.at AS fault_at, o.ended_at AS returned_at,
       CASE WHEN (SELECT r.seq FROM ledger.retirements r WHERE r.cluster = o.cluster AND r.seq = o.ended_seq) IS NULL
            THEN o.ended_at - fault.at END AS time_to_return,
       NOT (o.holds IS NOT NULL OR last.rule IN ('unhold', 'release', 'retire', 'incident', 'policy') OR steps.called_a_person
            OR fault.closed_by_order OR EXISTS (
                SELECT FROM (
                    SELECT jsonb_array_elements((
                        -- The log has no index by node. This is made once, and stands in for one.
                        SELECT jsonb_object_agg(key, positions) FROM (
                            SELECT c.name || ' ' || node_key AS key, jsonb_agg(p.position) AS positions
                            FROM ledger.clusters c JOIN ledger.deeds_of_people p ON p.cluster = c.name GROUP BY key
                        ) by_node
                    ) -> (o.cluster || ' ' || o.node_key))::bigint AS position
                    UNION ALL
                    SELECT n.position FROM ledger.notes n
                    WHERE n.cluster = o.cluster AND n.node_key = o.node_key AND n.kind = 'by_alias'
                ) deed
                -- A timer's decision has the position of the entry that came after it.
                WHERE deed.position > first.position - first.by_timer::int
                  AND deed.position <= last.position - last.by_timer::int
            )) AS no_person,
       steps.repaired
FROM ledger.outage_causes o
JOIN ledger.decisions first ON first.cluster = o.cluster AND first.seq = o.started_seq,
LATERAL (
    SELECT d.position, d.by_timer, d.decision::jsonb ->> 'rule' AS rule
    FROM ledger.decisions d WHERE d.cluster = o.cluster AND d.seq = o.ended_seq
) last,
LATERAL (
    SELECT coalesce(bool_or(r.step IN ('escalate', 'overdue')), false) AS called_a_person,
           coalesce(bool_or(r.step IN ('reset', 'reboot') AND r.outcome = 'done'), false) AS repaired
    FROM ledger.repairs r
    WHERE r.cluster = o.cluster AND r.node_key = o.node_key AND r.seq BETWEEN o.started_seq AND o.ended_seq AND NOT r.shadow
) steps,
LATERAL (
    -- A fault may be open for a while before it takes its node out. One that did so before counts from that return.
    SELECT greatest(
               least(coalesce(o.out_at, o.started_at), min(f.opened_at) FILTER (WHERE o.cause_positions @> to_jsonb(f.position))),
               (SELECT p.ended_at FROM ledger.outages p
                WHERE p.cluster = o.cluster AND p.node_key = o.node_key AND p.started_seq < o.started_seq
                ORDER BY p.started_seq DESC LIMIT 1)) AS at,
           coalesce(bool_or(f.closed_by IN ('release', 'retire', 'incident') AND f.closed_at > o.started_at
                            AND f.closed_at <= o.ended_at), false) AS closed_by_order
    FROM ledger.faults f
    WHERE f.cluster = o.cluster AND f.node_key = o.node_key AND coalesce(f.closed_at, 'infinity') >= o.started_at
) fault
-- A node that goes on under another name, or gives up its place with the guard, has not been mended.
WHERE o.cause IS NOT NULL AND last.rule NOT IN ('alias', 'guard');

COMMENT ON VIEW audit.returns IS 'A row for each outage that a fault had a part in, and that has ended.';
COMMENT ON COLUMN audit.returns.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.returns.node IS 'The node''s name, as the inventory spells it, else as first reported.';
COMMENT ON COLUMN audit.returns.node_key IS 'The node''s name in lower case.';
COMMENT ON COLUMN audit.returns.started_seq IS 'Joins to outages.started_seq.';
COMMENT ON COLUMN audit.returns.cause IS 'The fault codes that took it out, else the rule.';
COMMENT ON COLUMN audit.returns.fault_at IS 'When that fault opened.';
COMMENT ON COLUMN audit.returns.returned_at IS 'When the node was back in service, or was retired.';
COMMENT ON COLUMN audit.returns.time_to_return IS 'From the one to the other. Null if the whole node was retired.';
COMMENT ON COLUMN audit.returns.no_person IS 'True if nobody was called, gave an order, or answered in the console.';
COMMENT ON COLUMN audit.returns.repaired IS 'True if a reset or reboot that was ordered in it was carried out.';

DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_roles WHERE rolname = 'faultledger_audit') THEN
        GRANT SELECT ON audit.losses, audit.returns TO faultledger_audit;
    END IF;
END $$;
