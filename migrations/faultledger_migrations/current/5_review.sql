-- docs/review.md defines these figures.

-- The nodes whose devices the inventory knows today. An instance of a GPU is not one more.
CREATE OR REPLACE VIEW ledger.node_sizes AS
SELECT s.cluster, s.key AS node_key, counted.gpus
FROM ledger.state s, LATERAL (
    SELECT count(*) AS gpus FROM jsonb_each(s.value::jsonb -> 'devices') AS device WHERE NOT device.value ? 'parent'
) counted
WHERE s.kind = 'inventory' AND counted.gpus > 0;

CREATE OR REPLACE FUNCTION ledger.usual_gpus(p_cluster text) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(mode() WITHIN GROUP (ORDER BY gpus DESC), 8) FROM ledger.node_sizes WHERE cluster = p_cluster
$$;

-- Each outage, cut where its cause changes.
CREATE OR REPLACE VIEW ledger.outage_spells AS
SELECT o.cluster, o.started_seq, o.node_key, o.node, o.started_at, o.ended_at, s.cause, s.planned, s.during
FROM ledger.outages o, LATERAL (
    SELECT cause, planned, tstzrange(at, lead(at, 1, o.ended_at) OVER (ORDER BY at, number NULLS FIRST)) AS during
    FROM (
        SELECT o.causes[1] AS cause, o.began_planned AS planned, o.started_at AS at, NULL::bigint AS number
        UNION ALL
        SELECT e.data ->> 'cause', e.data ? 'planned', e.at, e.number
        FROM ledger.events e
        WHERE e.cluster = o.cluster AND e.node_key = o.node_key AND e.kind = 'cause'
          AND e.at BETWEEN o.started_at AND coalesce(o.ended_at, 'infinity') AND (e.data -> 'outage')::bigint = o.started_seq
    ) changes
) s;

-- Each recovery that stopped its job.
CREATE OR REPLACE VIEW ledger.interruptions AS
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
CREATE OR REPLACE FUNCTION audit.losses_between(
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
    SELECT row_number() OVER () AS spell, o.started_seq, o.node_key, o.node, o.planned, o.cause, o.during * p.whole AS during,
           coalesce(known.gpus, p.usual_gpus) AS gpus, known.gpus IS NULL AS assumed
    FROM period p
    JOIN ledger.outage_spells o ON o.cluster = of_cluster AND tstzrange(o.started_at, o.ended_at) && p.whole
    LEFT JOIN ledger.gpu_counts counted ON counted.cluster = of_cluster AND counted.seq = o.started_seq
    LEFT JOIN sizes ON sizes.node_key = o.node_key,
    LATERAL (SELECT coalesce((counted.gpus -> o.node_key)::numeric, sizes.gpus) AS gpus) known
    WHERE o.during && p.whole
), interruptions AS MATERIALIZED (  -- On their own, or the planner would scan gpu_counts once for each.
    SELECT i.*, tstzrange(i.opened_at, i.ended_at) * p.whole AS during
    FROM period p JOIN ledger.interruptions i ON i.cluster = of_cluster AND tstzrange(i.opened_at, i.ended_at) && p.whole
), stops AS MATERIALIZED (
    SELECT i.*,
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
    FROM interruptions i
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

CREATE OR REPLACE VIEW audit.losses AS
SELECT c.name AS cluster, l.* FROM ledger.clusters c, audit.losses_between(c.name, NULL, NULL) l;

CREATE OR REPLACE VIEW audit.returns AS
SELECT o.cluster, o.node, o.node_key, o.started_seq, o.cause, fault.at AS fault_at, o.ended_at AS returned_at,
       CASE WHEN o.ending = 'back' THEN o.ended_at - fault.at END AS time_to_return,
       NOT (o.person OR steps.called_a_person) AS no_person, steps.repaired
FROM ledger.outages o,
LATERAL (
    SELECT coalesce(bool_or(r.step IN ('escalate', 'overdue')), false) AS called_a_person,
           coalesce(bool_or(r.step IN ('reset', 'reboot') AND r.outcome = 'done'), false) AS repaired
    FROM ledger.repairs r
    WHERE r.cluster = o.cluster AND r.node_key = o.node_key AND r.seq BETWEEN o.started_seq AND o.ended_seq AND NOT r.shadow
) steps,
LATERAL (  -- A fault that took its node out before counts from that return.
    SELECT greatest(o.fault_at, max(previous.ended_at)) AS at
    FROM (
        SELECT p.ended_at FROM ledger.outages p
        WHERE p.cluster = o.cluster AND p.node_key = o.node_key AND p.started_seq < o.started_seq
        ORDER BY p.started_seq DESC LIMIT 1
    ) previous
) fault
WHERE o.ended_at IS NOT NULL AND o.fault_at IS NOT NULL;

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
