-- docs/review.md defines these figures.

-- The nodes whose devices the inventory had listed before a moment. An instance of a GPU is not one more.
CREATE OR REPLACE FUNCTION ledger.node_sizes(p_cluster text, p_at timestamptz)
RETURNS TABLE (node_key text, gpus integer) LANGUAGE sql STABLE AS $$
    SELECT node_key, gpus
    FROM (
        SELECT DISTINCT ON (node_key) node_key, data FROM ledger.events
        WHERE cluster = p_cluster AND kind = 'listed' AND at <= p_at ORDER BY node_key DESC, at DESC, number DESC
    ) latest, jsonb_array_length(jsonb_path_query_array(data, '$.devices[*] ? (!exists(@.parent ? (@ != null)))')) AS gpus
    WHERE gpus > 0
$$;

CREATE OR REPLACE FUNCTION ledger.usual_gpus(p_cluster text, p_at timestamptz) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT coalesce(mode() WITHIN GROUP (ORDER BY gpus DESC), 8) FROM ledger.node_sizes(p_cluster, p_at)
$$;

-- The days that a stretch touches. Stretches that are joined on these too meet only their neighbours in time.
CREATE OR REPLACE FUNCTION ledger.days_of(during tstzrange) RETURNS SETOF bigint LANGUAGE sql IMMUTABLE ROWS 1 AS $$
    SELECT generate_series(date_part('epoch', lower(during) - 'epoch')::bigint / 86400,
                           date_part('epoch', upper(during) - 'epoch')::bigint / 86400)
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

-- Each time that a job stood still, with what is to blame.
CREATE OR REPLACE VIEW ledger.interruptions AS
SELECT s.cluster, s.job_position, s.seq, s.at, coalesce(s.ended_at, CASE WHEN s.ran IS NULL THEN r.ended_at END) AS ended_at,
       greatest(coalesce(s.ended_at, 'infinity'), s.reported_at, s.requeued_at) AS counts_until,
       s.planned, s.gpus, s.taken, s.reported_at, s.failed_at, s.requeued_at,
       s.at - s.ran * interval '1 microsecond' AS running_since, s.at - s.hung * interval '1 microsecond' AS hung_since,
       s.unsaved * interval '1 microsecond' AS unsaved, j.job, j.owner, j.account, j.pods, j.ranks, r.nodes, blamed.node,
       coalesce(own.codes, nullif(array_to_string(why.codes, ' + '), ''), s.rule) AS cause
FROM ledger.stops s
-- LIMIT makes each a look-up, whatever the planner takes the period for: there are far more jobs than stops.
CROSS JOIN LATERAL (SELECT * FROM ledger.jobs WHERE cluster = s.cluster AND position = s.job_position LIMIT 1) j
LEFT JOIN LATERAL (
    SELECT * FROM ledger.recoveries WHERE cluster = s.cluster AND job_position = s.job_position AND recovery = s.recovery LIMIT 1
) r ON true,
LATERAL (
    SELECT CASE WHEN NOT s.planned THEN coalesce(r.codes, ARRAY[s.rule]) END AS codes,
           coalesce(s.node, CASE WHEN r.hardware OR r.kind = 'sub_health' THEN r.nodes[1] END) AS node
) why,
LATERAL (
    SELECT CASE WHEN why.node IS NOT NULL AND NOT EXISTS (  -- A node is not to blame for its switch.
        SELECT FROM ledger.incidents i
        WHERE i.cluster = s.cluster AND s.at BETWEEN i.began_at AND coalesce(i.closed_at, 'infinity')
          AND i.codes && why.codes AND why.node = ANY (i.nodes)
    ) THEN why.node END AS node
    LIMIT 1
) blamed,
LATERAL (  -- Nor for the codes of the nodes that joined the recovery.
    SELECT string_agg(listed.code, ' + ' ORDER BY listed.place) AS codes
    FROM unnest(why.codes) WITH ORDINALITY AS listed (code, place)
    WHERE cardinality(r.nodes) > 1 AND cardinality(why.codes) > 1 AND (
        SELECT true FROM ledger.faults f
        WHERE f.cluster = s.cluster AND f.node_key = lower(blamed.node) AND f.code = listed.code
          AND f.opened_at <= coalesce(r.ended_at, 'infinity') AND coalesce(f.closed_at, 'infinity') >= s.at
        LIMIT 1)
) own;

-- A row's kind is `out` or `stopped` for a stretch that counts as it passes, and is cut to the period. The others count
-- whole at the moment at which they became known: `hung` and `queued`, and the lost work, `unsaved` and `failed`.
-- So periods add up, and none changes once it is over. `is_last` gives the period its last moment too.
-- The planner cannot guess how many rows these steps give, and would compile the query, or join them in nested loops or
-- by a merge on the node alone.
CREATE OR REPLACE FUNCTION ledger.losses(
    of_cluster text, period_start timestamptz, period_end timestamptz, is_last boolean, gpus_per_node integer
) RETURNS TABLE (
    since timestamptz, until timestamptz, gpus float, gpu_hours float, kind text, planned boolean, cause text, node text,
    job text, owner text, account text, assumed boolean, outage_seq bigint, recovery_seq bigint, counted_at timestamptz,
    job_position bigint, stop bigint, stop_planned boolean, stop_cause text, stop_node text
) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_nestloop = off SET enable_mergejoin = off SET work_mem = '64MB' AS $$
WITH period AS MATERIALIZED (
    SELECT tstzrange(period_start, period_end) AS whole,
           tstzrange(period_start, period_end, CASE WHEN is_last THEN '[]' ELSE '[)' END) AS moments,
           coalesce(gpus_per_node, ledger.usual_gpus(of_cluster, period_end)) AS usual_gpus
), sizes AS MATERIALIZED (
    SELECT node_key COLLATE "C", gpus FROM ledger.node_sizes(of_cluster, period_end)
), spells AS MATERIALIZED (  -- Those of one node never overlap.
    SELECT row_number() OVER () AS spell, o.started_seq, o.node_key, o.node, o.planned, o.cause, o.during * p.whole AS during,
           coalesce(known.gpus, p.usual_gpus) AS gpus, known.gpus IS NULL AS assumed
    FROM period p, (
        SELECT *, (SELECT gpus FROM ledger.gpu_counts WHERE cluster = of_cluster AND seq = started_seq) AS counted
        FROM ledger.outage_spells
        WHERE cluster = of_cluster AND started_at < period_end AND coalesce(ended_at, 'infinity') > period_start
        OFFSET 0
    ) o
    LEFT JOIN sizes USING (node_key),
    LATERAL (SELECT coalesce((o.counted -> o.node_key)::numeric, sizes.gpus) AS gpus) known
    WHERE o.during && p.whole
), interruptions AS MATERIALIZED (
    SELECT row_number() OVER (ORDER BY at, seq, job_position) AS stop, *, coalesce(gpus, (
        SELECT coalesce((SELECT gpus FROM ledger.gpu_counts WHERE cluster = of_cluster AND seq = own.same_as), own.gpus)
        FROM ledger.gpu_counts own WHERE own.cluster = of_cluster AND own.seq = i.seq)) AS counted
    FROM ledger.interruptions i
    WHERE cluster = of_cluster AND at <= period_end AND counts_until >= period_start
), placed AS MATERIALIZED (
    SELECT i.stop, pod.node_key COLLATE "C", coalesce(pod.gpus::numeric, size.gpus) AS gpus, size.gpus AS node_gpus,
           i.counted IS NULL OR (pod.gpus IS NULL AND sizes.gpus IS NULL) AS assumed,
           i.at, i.ended_at, i.hung_since, i.reported_at, i.requeued_at,
           ledger.from_micros((i.taken -> pod.node_key)::bigint) AS taken_at
    FROM period p, interruptions i, jsonb_each_text(coalesce(i.counted, (
        -- Release 0.1.0 kept no placement: the job's last size is spread evenly, and only faulty nodes have names.
        SELECT jsonb_object_agg(coalesce(lower(i.nodes[pod]), ' ' || i.seq || '/' || pod), share.gpus)
        FROM generate_series(1, i.pods) AS pod, (
            SELECT CASE WHEN i.ranks > i.pods OR EXISTS (
                SELECT FROM ledger.log l
                WHERE l.cluster = of_cluster AND l.position = i.job_position AND l.entry::jsonb @? '$.nodes[*].devices[0]'
            ) THEN i.ranks::numeric / i.pods END AS gpus
        ) share
    ))) AS pod (node_key, gpus)
    LEFT JOIN sizes ON sizes.node_key = pod.node_key,
    LATERAL (SELECT coalesce(sizes.gpus, p.usual_gpus) AS gpus) size
), claims AS MATERIALIZED (
    SELECT stop, node_key, during, gpus, node_gpus, assumed,
           coalesce(max(upper(during)) OVER earlier > lower(during) OR lead(lower(during)) OVER earlier < upper(during), false)
               AS is_shared
    FROM period p, placed, LATERAL (SELECT tstzrange(at, least(ended_at, taken_at)) * p.whole AS during) cut
    WHERE NOT isempty(during)
    WINDOW earlier AS (PARTITION BY node_key ORDER BY lower(during) ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), slices AS (  -- Where jobs stand still on one node at once, they get its GPUs in the order in which they stopped.
    SELECT node_key, tstzrange(at, lead(at) OVER (PARTITION BY node_key ORDER BY at)) AS during,
           date_part('epoch', at - 'epoch')::bigint / 86400 AS day
    FROM (SELECT DISTINCT node_key, unnest(ARRAY[lower(during), upper(during)]) AS at FROM claims WHERE is_shared) edges
), pods AS MATERIALIZED (
    SELECT stop, node_key, during, gpus, assumed FROM claims WHERE NOT is_shared
    UNION ALL
    SELECT c.stop, c.node_key, s.during,
           greatest(0, least(c.gpus, greatest(c.node_gpus, c.gpus) - (sum(c.gpus) OVER in_order - c.gpus))), c.assumed
    FROM (SELECT *, ledger.days_of(during) AS day FROM claims WHERE is_shared) c
    JOIN slices s ON s.node_key = c.node_key AND s.day = c.day AND c.during @> s.during
    WINDOW in_order AS (PARTITION BY c.node_key, s.during ORDER BY c.stop)
), both_at_once AS MATERIALIZED (  -- A stopped job's GPUs on a node that is out. These are taken from each of the two.
    SELECT DISTINCT s.spell, p.stop, s.during * p.during AS during, p.gpus, p.assumed, s.assumed AS node_assumed
    FROM (SELECT *, ledger.days_of(during) AS day FROM spells) s
    JOIN (SELECT *, ledger.days_of(during) AS day FROM pods) p
        ON p.node_key = s.node_key AND p.day = s.day AND p.during && s.during
), late AS MATERIALIZED (
    SELECT stop, node_key, gpus, assumed, l.kind, l.counted_at, tstzrange(l.since, l.until) AS during
    FROM period p, placed, LATERAL (
        VALUES ('hung', reported_at, hung_since, at), ('queued', requeued_at, ended_at, least(requeued_at, taken_at))
    ) l (kind, counted_at, since, until)
    WHERE (reported_at IS NOT NULL OR requeued_at IS NOT NULL) AND l.counted_at <@ p.moments AND l.since < l.until
), late_in_service AS (  -- The outages have counted the rest.
    SELECT l.stop, l.kind, l.counted_at, l.gpus, l.assumed,
           unnest(multirange(l.during) - coalesce(range_agg(o.during), '{}')) AS during
    FROM (SELECT *, ledger.days_of(during) AS day FROM late) l
    LEFT JOIN (
        SELECT node_key, during, ledger.days_of(during) AS day
        FROM ledger.outages, tstzrange(started_at, least(ended_at, period_end)) AS during
        WHERE cluster = of_cluster AND started_at < period_end
          AND coalesce(ended_at, 'infinity') > (SELECT min(lower(during)) FROM late) AND EXISTS (SELECT FROM late)
    ) o ON o.node_key = l.node_key AND o.day = l.day AND o.during && l.during
    GROUP BY l.stop, l.node_key, l.kind, l.counted_at, l.gpus, l.assumed, l.during
), parts AS (
    SELECT spell, NULL::bigint AS stop, during, gpus, assumed FROM spells
    UNION ALL SELECT spell, NULL, during, -gpus, node_assumed FROM both_at_once
    UNION ALL SELECT NULL, stop, during, sum(gpus), assumed FROM pods GROUP BY stop, during, assumed
    UNION ALL SELECT NULL, stop, during, -gpus, assumed FROM both_at_once
    UNION ALL SELECT spell, stop, during, gpus, assumed FROM both_at_once
), steps AS (
    SELECT spell, stop, assumed, edge.at AS since, lead(edge.at) OVER by_time AS until, sum(sum(edge.change)) OVER by_time AS gpus
    FROM parts, LATERAL (VALUES (lower(during), gpus), (upper(during), -gpus)) AS edge (at, change)
    GROUP BY spell, stop, assumed, edge.at
    HAVING sum(edge.change) <> 0
    WINDOW by_time AS (PARTITION BY spell, stop, assumed ORDER BY edge.at)
), stretches AS (
    SELECT spell, stop, assumed, since, until, gpus, CASE WHEN spell IS NULL THEN 'stopped' ELSE 'out' END AS kind,
           NULL::timestamptz AS counted_at
    FROM steps WHERE gpus > 1e-9
    UNION ALL
    SELECT NULL, stop, assumed, lower(during), upper(during), sum(gpus), kind, counted_at
    FROM late_in_service GROUP BY stop, assumed, during, kind, counted_at
    UNION ALL
    SELECT NULL, i.stop, coalesce(size.assumed, false), work.since, last.progress, coalesce(size.gpus, 0), work.kind, work.counted_at
    FROM period p, interruptions i
    LEFT JOIN (SELECT stop, sum(gpus) AS gpus, bool_or(assumed) AS assumed FROM placed GROUP BY stop) size USING (stop),
    coalesce(i.hung_since, i.at) AS last (progress), LATERAL (
        VALUES ('unsaved', i.reported_at, last.progress - i.unsaved),
               ('failed', i.failed_at, CASE WHEN i.unsaved IS NULL THEN i.running_since ELSE last.progress END)
    ) work (kind, counted_at, since)
    WHERE work.counted_at <@ p.moments AND work.since IS NOT NULL
)
SELECT t.since, t.until, t.gpus::float, t.gpus::float * date_part('epoch', t.until - t.since) / 3600, t.kind,
       coalesce(o.planned, i.planned), coalesce(o.cause, i.cause, 'unknown'), coalesce(o.node, i.node), i.job, i.owner,
       i.account, t.assumed, o.started_seq, i.seq, t.counted_at, i.job_position, i.stop, i.planned, i.cause, i.node
FROM stretches t LEFT JOIN spells o USING (spell) LEFT JOIN interruptions i USING (stop)
$$;

CREATE OR REPLACE FUNCTION audit.losses_between(
    of_cluster text, period_start timestamptz, period_end timestamptz, gpus_per_node integer DEFAULT NULL
) RETURNS TABLE (
    since timestamptz, until timestamptz, gpus float, gpu_hours float, node_out boolean, planned boolean, cause text,
    node text, job text, owner text, account text, assumed boolean, outage_seq bigint, recovery_seq bigint
) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT since, until, gpus, gpu_hours, kind = 'out', planned, cause, node, job, owner, account, assumed, outage_seq, recovery_seq
    FROM audit.clusters c, least(period_end, c.observed_until) AS bound, ledger.losses(
        of_cluster, least(coalesce(period_start, '-infinity'), bound), bound,
        coalesce(period_start, '-infinity') <= bound AND coalesce(period_end > bound, true), gpus_per_node)
    WHERE c.cluster = of_cluster AND kind NOT IN ('unsaved', 'failed')
$$;

CREATE OR REPLACE VIEW audit.losses AS
SELECT c.cluster, since, until, gpus, gpu_hours, kind = 'out' AS node_out, planned, cause, node, job, owner, account, assumed,
       outage_seq, recovery_seq, kind, counted_at, job_position
FROM audit.clusters c, ledger.losses(c.cluster, '-infinity', c.observed_until, true, NULL)
WHERE kind NOT IN ('unsaved', 'failed');

CREATE OR REPLACE VIEW audit.lost_work AS
SELECT c.cluster, since, until, gpus, gpu_hours, kind, counted_at, planned, cause, node, job, job_position, owner, account,
       assumed, recovery_seq
FROM audit.clusters c, ledger.losses(c.cluster, '-infinity', c.observed_until, true, NULL)
WHERE kind IN ('unsaved', 'failed');

CREATE OR REPLACE VIEW audit.returns AS
SELECT o.cluster, o.node, o.node_key, o.started_seq, o.cause, fault.at AS fault_at, o.ended_at AS returned_at,
       CASE WHEN o.ending = 'back' THEN o.ended_at - fault.at END AS time_to_return,
       NOT (o.person OR steps.called_a_person) AS no_person, steps.repaired
FROM ledger.outages o,
LATERAL (
    SELECT coalesce(bool_or(r.step IN ('escalate', 'overdue')), false) AS called_a_person,
           coalesce(bool_or(r.step IN ('reset', 'reboot', 'power_cycle') AND r.outcome = 'done'), false) AS repaired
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
           NULL::interval AS duration, false AS is_repair, NULL::interval AS unobserved
    FROM ledger.faults
    UNION ALL
    SELECT cluster, node_key, node, started_at, false, false, duration, ended_at IS NOT NULL AND NOT routine,
           greatest(c.observed_from - started_at, '0')  -- where earlier records were dropped
    FROM audit.outages JOIN audit.clusters c USING (cluster)
), sums AS (
    SELECT cluster, node_key, (array_agg(node ORDER BY at DESC))[1] AS node, count(*) FILTER (WHERE is_fault) AS faults,
           count(*) FILTER (WHERE is_hardware_fault) AS hardware_faults, count(duration) AS outages,
           justify_hours(coalesce(sum(duration - unobserved), '0')) AS time_out, avg(duration) FILTER (WHERE is_repair) AS mttr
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
    SELECT o.cluster, lower(code) AS code_key, count(*) AS outages,
           sum(o.duration - greatest(c.observed_from - o.started_at, '0')) AS time_out
    FROM audit.outages o JOIN audit.clusters c USING (cluster) JOIN audit.decisions d ON d.cluster = o.cluster AND d.seq = o.started_seq,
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
