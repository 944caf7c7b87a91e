CREATE SCHEMA audit;

-- One spelling for a device, as faultledger.core.names has it: no case, and one form of a PCI address.
CREATE FUNCTION ledger.device_key(device text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT regexp_replace(
        lower(coalesce(device, '')), '^(?:pci:)?(?:(?:0*([1-9a-f][0-9a-f]*)|0+):)?([0-9a-f]{2}:[0-9a-f]{2})(?:\.0|(\.[1-7]))?$',
        '\1:\2\3')
$$;

CREATE VIEW audit.clusters AS
SELECT c.name AS cluster, c.imported,
       coalesce((SELECT min(a.first_at) FROM ledger.archives a WHERE a.cluster = c.name),
                (SELECT l.at FROM ledger.log l WHERE l.cluster = c.name AND l.position = 1)) AS observed_from,
       CASE WHEN c.imported THEN c.at ELSE greatest(c.at, statement_timestamp() + c.skew) END AS observed_until,
       c.position, c.archived
FROM ledger.clusters c;

CREATE VIEW audit.entries AS
SELECT l.cluster, l.position, l.at, l.type,
       l.entry::jsonb ->> 'id' AS id, l.entry::jsonb ->> 'source' AS source,
       l.entry::jsonb ->> 'node' AS node, l.entry::jsonb ->> 'device' AS device, l.entry::jsonb ->> 'job' AS job,
       l.entry::jsonb ->> 'actor' AS actor, l.entry::jsonb ->> 'on_behalf_of' AS on_behalf_of,
       l.entry::jsonb ->> 'reason' AS reason,
       l.type = 'void' OR (l.cluster, l.position) IN (
           SELECT s.cluster, (s.entry::jsonb ->> 'target')::bigint FROM ledger.log s WHERE s.type = 'skip') AS skipped,
       l.entry::jsonb AS entry
FROM ledger.log l;

CREATE VIEW audit.reports AS
SELECT l.cluster, l.position, l.at, r.id, r.source, r.node, r.device, r.code, coalesce(r.assertion, 'occur') AS assertion,
       least(r.time, l.at) AS time, r.time AS reported_time,
       coalesce(r.time > l.at + interval '5 minutes', false) AS time_ahead,
       r.level, r.ttl * interval '1 second' AS ttl, r.message, r.labels
FROM ledger.log l, jsonb_to_record(l.entry::jsonb) AS r (
    id text, source text, node text, device text, code text, assertion text, "time" timestamptz, level text,
    ttl double precision, message text, labels jsonb)
WHERE l.type = 'report';

CREATE VIEW audit.decisions AS
SELECT d.cluster, j.id, d.seq, d.at AS time, d.action, j.node, d.node_key, j.device, j.node_action, j.wanted, j.level,
       j.codes, j.rule, j.reason, j.causes, j.policy, j.job, j.recovery, d.shadow, d.position, d.by_timer,
       d.decision::jsonb AS decision
FROM ledger.decisions d, jsonb_to_record(d.decision::jsonb) AS j (
    id text, node text, device text, node_action text, wanted text, level text, codes text[], rule text, reason text,
    causes bigint[], policy integer, job text, recovery integer);

-- A repeat changes only the state, so that is where an open fault's count is.
CREATE VIEW audit.faults AS
SELECT f.cluster, f.position, f.node, f.node_key, f.device, f.code, f.level, f.hardware, f.opened_at, f.visible_at,
       f.closed_at, f.closed_by,
       coalesce((SELECT (s.value::jsonb #>> '{episode,repeats}')::bigint FROM ledger.state s
                 WHERE f.closed_at IS NULL AND s.cluster = f.cluster AND s.kind = 'fault' AND s.key = f.state_key),
                f.repeats) AS repeats,
       f.hidden_by, f.counted
FROM ledger.faults f;

CREATE VIEW audit.outages AS
SELECT o.cluster, o.node, o.node_key, o.started_at, o.ended_at, o.started_seq, o.ended_seq, o.reason, o.ended_by,
       coalesce(o.ended_at, (SELECT c.observed_until FROM audit.clusters c WHERE c.cluster = o.cluster))
           - o.started_at AS duration
FROM ledger.outages o;

CREATE VIEW audit.standing_history AS
SELECT cluster, node, node_key, device, action, wanted, level, codes, rule, reason, seq, time AS since,
       lead(time) OVER (PARTITION BY cluster, node_key, ledger.device_key(device) ORDER BY seq) AS until
FROM audit.decisions
WHERE action IN ('release', 'degrade', 'cordon', 'isolate') AND NOT shadow;

CREATE VIEW audit.standings AS
SELECT cluster, node, node_key, device, action, wanted, level, codes, rule, reason, seq, since
FROM audit.standing_history WHERE until IS NULL AND action <> 'release';

CREATE FUNCTION audit.standings_at(moment timestamptz) RETURNS SETOF audit.standing_history LANGUAGE sql STABLE AS $$
    SELECT * FROM audit.standing_history WHERE since <= moment AND (until IS NULL OR until > moment) AND action <> 'release'
$$;

CREATE VIEW audit.jobs AS
SELECT cluster, position, job, started_at, ended_at, state, health, pods, ranks, faulty_ranks, faulty_nodes, recoveries
FROM ledger.jobs;

CREATE VIEW audit.recoveries AS
SELECT cluster, job, job_position, recovery, kind, hardware, shadow, opened_at, ended_at, outcome,
       CASE WHEN outcome = 'recovered' THEN ended_at - opened_at END AS time_to_recover, ranks, nodes, codes, steps
FROM ledger.recoveries;

CREATE VIEW audit.notes AS
SELECT cluster, number, at, position, kind, text, node_key, device, code, job FROM ledger.notes;

CREATE VIEW audit.node_reliability AS
WITH events AS (
    SELECT cluster, node_key, node, opened_at AS at, true AS is_fault,
           hardware AND visible_at IS NOT NULL AND level <> 'NotHandleFault' AS is_hardware_fault,
           NULL::interval AS duration, false AS ended
    FROM ledger.faults
    UNION ALL
    SELECT cluster, node_key, node, started_at, false, false, duration, ended_at IS NOT NULL FROM audit.outages
), sums AS (
    SELECT cluster, node_key, (array_agg(node ORDER BY at DESC))[1] AS node, count(*) FILTER (WHERE is_fault) AS faults,
           count(*) FILTER (WHERE is_hardware_fault) AS hardware_faults, count(duration) AS outages,
           justify_hours(coalesce(sum(duration), '0')) AS time_out, avg(duration) FILTER (WHERE ended) AS mttr
    FROM events GROUP BY cluster, node_key
)
SELECT s.cluster, s.node, s.node_key, s.faults, s.hardware_faults, s.outages, s.time_out,
       (1 - extract(epoch FROM s.time_out) / nullif(extract(epoch FROM c.observed_until - c.observed_from), 0))::float
           AS availability,
       justify_hours((c.observed_until - c.observed_from - s.time_out) / nullif(s.hardware_faults, 0)) AS mtbf,
       justify_hours(s.mttr) AS mttr
FROM sums s JOIN audit.clusters c USING (cluster);

CREATE VIEW audit.code_reliability AS
WITH sums AS (
    SELECT cluster, lower(code) AS code_key, min(code) AS code, count(*) AS faults, count(DISTINCT node_key) AS nodes,
           count(*) FILTER (WHERE visible_at IS NULL) AS hidden, avg(closed_at - opened_at) AS mttr
    FROM ledger.faults GROUP BY 1, 2
), caused AS (
    SELECT o.cluster, lower(code) AS code_key, count(*) AS outages, sum(o.duration) AS time_out
    FROM audit.outages o JOIN audit.decisions d ON d.cluster = o.cluster AND d.seq = o.started_seq, unnest(d.codes) AS code
    GROUP BY 1, 2
)
SELECT s.cluster, s.code, s.faults, s.nodes, s.hidden, coalesce(o.outages, 0) AS outages,
       justify_hours(coalesce(o.time_out, '0')) AS time_out,
       (1 - extract(epoch FROM coalesce(o.time_out, '0'))
            / nullif(s.nodes * extract(epoch FROM c.observed_until - c.observed_from), 0))::float AS availability,
       justify_hours((c.observed_until - c.observed_from) / s.faults) AS mtbf, justify_hours(s.mttr) AS mttr
FROM sums s JOIN audit.clusters c USING (cluster) LEFT JOIN caused o USING (cluster, code_key);
