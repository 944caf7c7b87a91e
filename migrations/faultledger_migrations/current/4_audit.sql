-- The stable views, which docs/sql.md describes. Columns may be added at a view's end, and never changed.

-- One spelling for a device, as faultledger.model.names has it: no case, and one form of a PCI address.
CREATE OR REPLACE FUNCTION ledger.device_key(device text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT regexp_replace(
        lower(coalesce(device, '')), '^(?:pci:)?(?:(?:0*([1-9a-f][0-9a-f]*)|0+):)?([0-9a-f]{2}:[0-9a-f]{2})(?:\.0|(\.[1-7]))?$',
        '\1:\2\3')
$$;

CREATE OR REPLACE VIEW audit.clusters AS
SELECT c.name AS cluster, c.imported,
       coalesce((SELECT max(a.at) FROM ledger.archives a WHERE a.cluster = c.name AND a.records_dropped),
                (SELECT min(a.first_at) FROM ledger.archives a WHERE a.cluster = c.name),
                (SELECT l.at FROM ledger.log l WHERE l.cluster = c.name AND l.position = 1)) AS observed_from,
       CASE WHEN c.imported THEN c.at ELSE greatest(c.at, statement_timestamp() + c.skew) END AS observed_until,
       c.position, c.archived
FROM ledger.clusters c;

CREATE OR REPLACE VIEW audit.entries AS
SELECT l.cluster, l.position, l.at, l.type,
       l.entry::jsonb ->> 'id' AS id, l.entry::jsonb ->> 'source' AS source,
       l.entry::jsonb ->> 'node' AS node, l.entry::jsonb ->> 'device' AS device, l.entry::jsonb ->> 'job' AS job,
       l.entry::jsonb ->> 'actor' AS actor, l.entry::jsonb ->> 'on_behalf_of' AS on_behalf_of,
       l.entry::jsonb ->> 'reason' AS reason,
       l.type = 'void' OR (l.cluster, l.position) IN (
           SELECT s.cluster, (s.entry::jsonb ->> 'target')::bigint FROM ledger.log s WHERE s.type = 'skip') AS skipped,
       l.entry::jsonb AS entry,
       coalesce(l.sent_by, l.entry::jsonb ->> 'actor') AS sent_by
FROM ledger.log l;

CREATE OR REPLACE VIEW audit.reports AS
SELECT l.cluster, l.position, l.at, r.id, r.source, r.node, r.device, r.code, coalesce(r.assertion, 'occur') AS assertion,
       least(r.time, l.at) AS time, r.time AS reported_time,
       coalesce(r.time > l.at + interval '5 minutes', false) AS time_ahead,
       r.level, r.ttl * interval '1 second' AS ttl, r.message, r.labels
FROM ledger.log l, jsonb_to_record(l.entry::jsonb) AS r (
    id text, source text, node text, device text, code text, assertion text, "time" timestamptz, level text,
    ttl double precision, message text, labels jsonb)
WHERE l.type = 'report';

CREATE OR REPLACE VIEW audit.decisions AS
SELECT d.cluster, j.id, d.seq, d.at AS time, d.action, j.node, d.node_key, j.device, j.node_action, j.wanted, j.level,
       j.codes, j.rule, j.reason, j.causes, j.policy, j.job, j.recovery, d.shadow, d.position, d.by_timer,
       d.decision::jsonb AS decision
FROM ledger.decisions d, jsonb_to_record(d.decision::jsonb) AS j (
    id text, node text, device text, node_action text, wanted text, level text, codes text[], rule text, reason text,
    causes bigint[], policy integer, job text, recovery integer);

-- A repeat changes only the state, so that is where an open fault's count is.
CREATE OR REPLACE VIEW audit.faults AS
SELECT f.cluster, f.position, f.node, f.node_key, f.device, f.code, f.level, f.hardware, f.opened_at, f.visible_at,
       f.closed_at, f.closed_by,
       coalesce((SELECT (s.value::jsonb #>> '{episode,repeats}')::bigint FROM ledger.state s
                 WHERE f.closed_at IS NULL AND s.cluster = f.cluster AND s.kind = 'fault' AND s.key = f.state_key),
                f.repeats) AS repeats,
       f.hidden_by, f.counted
FROM ledger.faults f;

CREATE OR REPLACE VIEW audit.outages AS
SELECT o.cluster, o.node, o.node_key, o.started_at, o.ended_at, o.started_seq, o.ended_seq, o.reason, o.ended_by,
       coalesce(o.ended_at, (SELECT c.observed_until FROM audit.clusters c WHERE c.cluster = o.cluster))
           - o.started_at AS duration,
       o.cause, o.routine
FROM ledger.outages o;

CREATE OR REPLACE VIEW audit.repairs AS
SELECT cluster, seq, node, node_key, device, step, shadow, ordered_at, codes, reason, claimed_by, claimed_at, ended_at,
       outcome, message, figures
FROM ledger.repairs;

CREATE OR REPLACE VIEW audit.figures AS
SELECT r.cluster, r.seq, r.node, r.node_key, r.ended_at AS measured_at,
       regexp_replace(r.codes[1], '^(test|rollout)-', '') AS task, f.key AS name, f.value::float8 AS value, r.outcome
FROM ledger.repairs r, jsonb_each_text(r.figures) f;

CREATE OR REPLACE VIEW audit.incidents AS
SELECT cluster, incident, domain, shadow, began_at, opened_at, closed_at, codes, nodes, jobs, suspects FROM ledger.incidents;

CREATE OR REPLACE VIEW audit.campaigns AS
SELECT cluster, name, kind, task, shadow, actor, reason, started_at, finished_at, nodes, halts, failed, domains, untested
FROM ledger.campaigns;

CREATE OR REPLACE VIEW audit.jobs AS
SELECT cluster, position, job, started_at, ended_at, state, health, pods, ranks, faulty_ranks, faulty_nodes, recoveries,
       owner, account, name
FROM ledger.jobs;

CREATE OR REPLACE VIEW audit.recoveries AS
SELECT cluster, job, job_position, recovery, kind, hardware, shadow, opened_at, ended_at, outcome,
       CASE WHEN outcome = 'recovered' THEN ended_at - opened_at END AS time_to_recover, ranks, nodes, codes, steps
FROM ledger.recoveries;

CREATE OR REPLACE VIEW audit.events AS
SELECT cluster, number, at, position, kind, text, node_key, device, code, job, data FROM ledger.events;

CREATE OR REPLACE VIEW audit.notes AS
SELECT cluster, number, at, position, kind, text, node_key, device, code, job FROM ledger.events
WHERE kind NOT IN ('order', 'answer', 'listed', 'alias', 'cause');

CREATE OR REPLACE VIEW audit.standing_history AS
SELECT cluster, node, node_key, device, action, wanted, level, codes, rule, reason, seq, time AS since,
       lead(time) OVER (PARTITION BY cluster, node_key, ledger.device_key(device) ORDER BY seq) AS until
FROM audit.decisions
WHERE action IN ('release', 'degrade', 'cordon', 'isolate') AND NOT shadow;

-- The state has what holds a target at its standing now, where that is no longer what its decision said.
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

CREATE OR REPLACE FUNCTION audit.standings_at(moment timestamptz) RETURNS SETOF audit.standing_history LANGUAGE sql STABLE AS $$
    SELECT * FROM audit.standing_history WHERE since <= moment AND (until IS NULL OR until > moment) AND action <> 'release'
$$;
