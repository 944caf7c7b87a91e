-- An outage now also lasts while the scheduler has the node down, and may be only a routine check. docs/review.md defines
-- the figures.

-- Each outage, with the times in it at which only holds and windows kept the node out, and those at which only the
-- scheduler did. `cause` is its first trouble: a fault, a quarantine or a failed check. `other_cause` serves where it had none.
CREATE OR REPLACE VIEW ledger.outage_causes AS
SELECT o.*, standings.holds, standings.cause_positions, standings.quarantine_causes, standings.quarantine_times,
       coalesce(standings.held, '{}') - coalesce(standings.faulty, '{}') - coalesce(unseen.faulty, '{}') AS planned,
       coalesce(standings.cause, unseen.cause) AS cause, least(standings.first_at, unseen.first_at) AS out_at,
       rest.down,
       CASE WHEN rest.down @> o.started_at THEN 'scheduler' WHEN standings.holds IS NOT NULL THEN standings.holds
            WHEN standings.has_routine AND isempty(rest.down) THEN 'routine_check' ELSE 'scheduler' END AS other_cause
FROM ledger.outages o,
LATERAL (
    SELECT range_agg(during) FILTER (WHERE is_planned) AS held, range_agg(during) FILTER (WHERE NOT is_planned) AS faulty,
           (array_agg(rule ORDER BY seq) FILTER (WHERE is_planned))[1] AS holds,
           (array_agg(coalesce(nullif(array_to_string(codes, ' + '), ''), rule) ORDER BY seq) FILTER (WHERE is_trouble))[1]
               AS cause,
           (jsonb_agg(causes ORDER BY seq) FILTER (WHERE is_trouble)) -> 0 AS cause_positions,
           min(lower(during)) FILTER (WHERE is_trouble) AS first_at, bool_or(is_routine) AS has_routine,
           array_agg(array_to_string(codes, ' + ')) FILTER (WHERE is_quarantine) AS quarantine_causes,
           array_agg(during) FILTER (WHERE is_quarantine) AS quarantine_times
    FROM (
        SELECT d.seq, d.action, j.rule, j.codes, j.causes, tstzrange(d.at, lead(d.at) OVER target) AS during,
               j.codes <> '{}' AND (j.rule <> 'level' OR j.level = 'ManuallySeparateNPU') AS is_quarantine,
               -- The wait for a check belongs to what came before it.
               CASE WHEN j.rule = 'checks' AND j.level IS NULL THEN coalesce(lag(j.rule) OVER target, '') ELSE j.rule END
                   IN ('hold', 'window') AS is_planned,
               j.rule = 'routine_check' AND j.level IS NULL AS is_routine
        FROM ledger.decisions d,
             jsonb_to_record(d.decision::jsonb) AS j (device text, rule text, level text, codes text[], causes jsonb)
        WHERE d.cluster = o.cluster AND d.node_key = o.node_key AND NOT d.shadow
          AND d.seq BETWEEN o.started_seq AND coalesce(o.ended_seq, 9223372036854775807)
          AND d.action IN ('release', 'degrade', 'cordon', 'isolate')
        WINDOW target AS (PARTITION BY ledger.device_key(j.device) ORDER BY d.seq)
    ) spells, LATERAL (SELECT NOT (is_planned OR is_routine) AS is_trouble) trouble
    WHERE action IN ('cordon', 'isolate')
) standings,
-- A fault or a failed check makes no decision on a target that a hold or a routine check has cordoned already.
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
    WHERE (standings.holds IS NOT NULL OR standings.has_routine) AND during && tstzrange(o.started_at, o.ended_at)
) unseen,
-- An outage goes on with no standing that keeps the node out only while the scheduler has it down.
LATERAL (
    SELECT multirange(tstzrange(o.started_at, o.ended_at)) - coalesce(standings.held, '{}') - coalesce(standings.faulty, '{}') AS down
) rest;

-- Each outage, cut where its cause changes. That is the fault that has kept the node out for longest and still does;
-- with none, a quarantine that a decision names, or the scheduler; with neither, the cause before.
CREATE OR REPLACE VIEW ledger.outage_stretches AS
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
        UNION ALL
        SELECT 'scheduler', o.down - coalesce(range_agg(during) FILTER (WHERE is_fault), '{}') FROM grounds
    ), stretches AS (
        SELECT cause, tstzrange(since, lead(since, 1, o.ended_at) OVER (ORDER BY since, precedence)) AS during
        FROM (
            -- What comes before the first trouble, and is neither planned nor the scheduler's, is a routine check.
            SELECT 'routine_check' AS cause, o.started_at AS since, 0 AS precedence
            UNION ALL SELECT o.cause, greatest(o.out_at, o.started_at), 1 WHERE o.cause IS NOT NULL
            UNION ALL SELECT cause, lower(turn), 2 FROM turns, unnest(times) AS turn
        ) starts
    )
    SELECT cause, range_agg(during) AS times FROM stretches WHERE NOT isempty(during) GROUP BY cause
) s;

CREATE OR REPLACE VIEW audit.returns AS
SELECT o.cluster, o.node, o.node_key, o.started_seq, coalesce(o.cause, o.other_cause) AS cause, fault.at AS fault_at,
       o.ended_at AS returned_at,
       CASE WHEN (SELECT r.seq FROM ledger.retirements r WHERE r.cluster = o.cluster AND r.seq = o.ended_seq) IS NULL
            AND last.rule <> 'drain' THEN o.ended_at - fault.at END AS time_to_return,
       NOT (o.holds IS NOT NULL OR last.rule IN ('unhold', 'release', 'retire', 'incident', 'policy', 'drain')
            OR steps.called_a_person OR fault.closed_by_order OR EXISTS (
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
               least(CASE WHEN o.down @> o.started_at OR o.out_at IS NULL THEN o.started_at ELSE o.out_at END,
                     min(f.opened_at) FILTER (WHERE o.cause_positions @> to_jsonb(f.position))),
               (SELECT p.ended_at FROM ledger.outages p
                WHERE p.cluster = o.cluster AND p.node_key = o.node_key AND p.started_seq < o.started_seq
                ORDER BY p.started_seq DESC LIMIT 1)) AS at,
           coalesce(bool_or(f.closed_by IN ('release', 'retire', 'incident') AND f.closed_at > o.started_at
                            AND f.closed_at <= o.ended_at), false) AS closed_by_order
    FROM ledger.faults f
    WHERE f.cluster = o.cluster AND f.node_key = o.node_key AND coalesce(f.closed_at, 'infinity') >= o.started_at
) fault
-- A node that goes on under another name, or gives up its place with the guard, has not been fixed.
WHERE (o.cause IS NOT NULL OR o.other_cause = 'scheduler') AND last.rule NOT IN ('alias', 'guard');

CREATE OR REPLACE VIEW audit.outages AS
SELECT o.cluster, o.node, o.node_key, o.started_at, o.ended_at, o.started_seq, o.ended_seq, o.reason, o.ended_by,
       coalesce(o.ended_at, (SELECT c.observed_until FROM audit.clusters c WHERE c.cluster = o.cluster))
           - o.started_at AS duration,
       -- Subqueries, so that only a query that names these pays for them.
       (SELECT coalesce(c.cause, c.other_cause) FROM ledger.outage_causes c
        WHERE c.cluster = o.cluster AND c.started_seq = o.started_seq) AS cause,
       CASE WHEN (SELECT d.decision::jsonb ->> 'rule' = 'routine_check' FROM ledger.decisions d
                  WHERE d.cluster = o.cluster AND d.seq = o.started_seq)
            THEN (SELECT c.cause IS NULL AND c.other_cause = 'routine_check' FROM ledger.outage_causes c
                  WHERE c.cluster = o.cluster AND c.started_seq = o.started_seq)
            ELSE false END AS routine
FROM ledger.outages o;

CREATE OR REPLACE VIEW audit.node_reliability AS
WITH events AS (
    SELECT cluster, node_key, node, opened_at AS at, true AS is_fault,
           hardware AND visible_at IS NOT NULL AND level <> 'NotHandleFault' AS is_hardware_fault,
           NULL::interval AS duration, false AS is_repair
    FROM ledger.faults
    UNION ALL
    SELECT cluster, node_key, node, started_at, false, false, duration, ended_at IS NOT NULL AND NOT routine FROM audit.outages
), sums AS (
    SELECT cluster, node_key, (array_agg(node ORDER BY at DESC))[1] AS node, count(*) FILTER (WHERE is_fault) AS faults,
           count(*) FILTER (WHERE is_hardware_fault) AS hardware_faults, count(duration) AS outages,
           justify_hours(coalesce(sum(duration), '0')) AS time_out, avg(duration) FILTER (WHERE is_repair) AS mttr
    FROM events GROUP BY cluster, node_key
)
SELECT s.cluster, s.node, s.node_key, s.faults, s.hardware_faults, s.outages, s.time_out,
       (1 - extract(epoch FROM s.time_out) / nullif(extract(epoch FROM c.observed_until - c.observed_from), 0))::float
           AS availability,
       justify_hours((c.observed_until - c.observed_from - s.time_out) / nullif(s.hardware_faults, 0)) AS mtbf,
       justify_hours(s.mttr) AS mttr
FROM sums s JOIN audit.clusters c USING (cluster);

CREATE OR REPLACE VIEW audit.code_reliability AS
WITH sums AS (
    SELECT cluster, lower(code) AS code_key, min(code) AS code, count(*) AS faults, count(DISTINCT node_key) AS nodes,
           count(*) FILTER (WHERE visible_at IS NULL) AS hidden, avg(closed_at - opened_at) AS mttr
    FROM ledger.faults GROUP BY 1, 2
), caused AS (
    SELECT o.cluster, lower(code) AS code_key, count(*) AS outages, sum(o.duration) AS time_out
    FROM audit.outages o JOIN audit.decisions d ON d.cluster = o.cluster AND d.seq = o.started_seq,
         unnest(CASE WHEN d.action = 'node_down' OR (d.rule = 'routine_check' AND d.level IS NULL)
                     THEN string_to_array(o.cause, ' + ') ELSE d.codes END) AS code
    GROUP BY 1, 2
)
SELECT s.cluster, s.code, s.faults, s.nodes, s.hidden, coalesce(o.outages, 0) AS outages,
       justify_hours(coalesce(o.time_out, '0')) AS time_out,
       (1 - extract(epoch FROM coalesce(o.time_out, '0'))
            / nullif(s.nodes * extract(epoch FROM c.observed_until - c.observed_from), 0))::float AS availability,
       justify_hours((c.observed_until - c.observed_from) / s.faults) AS mtbf, justify_hours(s.mttr) AS mttr
FROM sums s JOIN audit.clusters c USING (cluster) LEFT JOIN caused o USING (cluster, code_key);

COMMENT ON VIEW audit.outages IS
    'A row for each stretch in which live decisions had a node cordoned or isolated, wholly or in part, or the scheduler had it down.';
COMMENT ON COLUMN audit.outages.started_seq IS 'The decision that took it out, or its node_down.';
COMMENT ON COLUMN audit.outages.ended_seq IS 'The decision that brought it back, or its node_up.';
COMMENT ON COLUMN audit.outages.cause IS
    'The first fault codes or rule that kept it out. With none: scheduler, hold, window or routine_check.';
COMMENT ON COLUMN audit.outages.routine IS 'True if it was only a routine check, with no failure.';
COMMENT ON COLUMN audit.node_reliability.mttr IS
    'Mean time to repair: the mean length of its outages that have ended, other than routine checks.';
COMMENT ON COLUMN audit.code_reliability.outages IS
    'The outages whose first decision names this code. After a node_down or a routine check, those whose cause it is.';
COMMENT ON COLUMN audit.losses.cause IS
    'The fault codes that held during it; else crash, scheduler, routine_check, hold, window, stress_test or another rule.';
COMMENT ON VIEW audit.returns IS 'A row for each outage that has ended, and that a fault had a part in or the scheduler began.';
COMMENT ON COLUMN audit.returns.cause IS 'The fault codes that took it out, else the rule, else scheduler.';
COMMENT ON COLUMN audit.returns.fault_at IS 'When that fault opened, or the node went down if that came first.';
COMMENT ON COLUMN audit.returns.returned_at IS 'When the node was back in service, was retired, or was drained while down.';
COMMENT ON COLUMN audit.returns.time_to_return IS
    'From the one to the other. Null if the whole node was retired, or was drained while down.';
