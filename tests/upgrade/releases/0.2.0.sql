-- Synthetic. Written by `python -m tests.upgrade.make_dump`.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA audit;
COMMENT ON SCHEMA audit IS 'Stable, read-only views of the log and of what followed from it.';
CREATE SCHEMA ledger;
CREATE FUNCTION audit.losses_between(of_cluster text, period_start timestamp with time zone, period_end timestamp with time zone, gpus_per_node integer DEFAULT NULL::integer) RETURNS TABLE(since timestamp with time zone, until timestamp with time zone, gpus double precision, gpu_hours double precision, node_out boolean, planned boolean, cause text, node text, job text, owner text, account text, assumed boolean, outage_seq bigint, recovery_seq bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_nestloop TO 'off'
    SET work_mem TO '64MB'
    AS $_$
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
$_$;
COMMENT ON FUNCTION audit.losses_between(of_cluster text, period_start timestamp with time zone, period_end timestamp with time zone, gpus_per_node integer) IS 'The rows of audit.losses for one cluster, cut to a period. A null start or end is no bound.';
CREATE FUNCTION ledger.device_key(device text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $_$
    SELECT regexp_replace(
        lower(coalesce(device, '')), '^(?:pci:)?(?:(?:0*([1-9a-f][0-9a-f]*)|0+):)?([0-9a-f]{2}:[0-9a-f]{2})(?:\.0|(\.[1-7]))?$',
        '\1:\2\3')
$_$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE ledger.decisions (
    cluster text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    "position" bigint NOT NULL,
    by_timer boolean NOT NULL,
    shadow boolean NOT NULL,
    action text NOT NULL COLLATE pg_catalog."C",
    node_key text COLLATE pg_catalog."C",
    decision text NOT NULL
);
CREATE VIEW audit.decisions AS
 SELECT d.cluster,
    j.id,
    d.seq,
    d.at AS "time",
    d.action,
    j.node,
    d.node_key,
    j.device,
    j.node_action,
    j.wanted,
    j.level,
    j.codes,
    j.rule,
    j.reason,
    j.causes,
    j.policy,
    j.job,
    j.recovery,
    d.shadow,
    d."position",
    d.by_timer,
    (d.decision)::jsonb AS decision
   FROM ledger.decisions d,
    LATERAL jsonb_to_record((d.decision)::jsonb) j(id text, node text, device text, node_action text, wanted text, level text, codes text[], rule text, reason text, causes bigint[], policy integer, job text, recovery integer);
COMMENT ON VIEW audit.decisions IS 'A row for each decision, live or shadow.';
COMMENT ON COLUMN audit.decisions.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.decisions.id IS 'CLUSTER:SEQ.';
COMMENT ON COLUMN audit.decisions.seq IS 'The decision''s number within its cluster.';
COMMENT ON COLUMN audit.decisions."time" IS 'The log time of its entry, or the due time of its timer.';
COMMENT ON COLUMN audit.decisions.action IS 'A standing (release, degrade, cordon, isolate), or repair, guard_tripped, stop_train and so on.';
COMMENT ON COLUMN audit.decisions.node IS 'The node''s name, as the inventory spells it, else as first reported.';
COMMENT ON COLUMN audit.decisions.node_key IS 'The node''s name in lower case. Filter and join on this: it is indexed.';
COMMENT ON COLUMN audit.decisions.device IS 'The device''s id; null for the whole node.';
COMMENT ON COLUMN audit.decisions.node_action IS 'The worst standing on the node after this decision.';
COMMENT ON COLUMN audit.decisions.wanted IS 'The standing that the guard held back, if any.';
COMMENT ON COLUMN audit.decisions.level IS 'The fault level behind the decision.';
COMMENT ON COLUMN audit.decisions.codes IS 'The fault codes behind it.';
COMMENT ON COLUMN audit.decisions.rule IS 'What set the outcome: level, a frequency rule''s name, hold, self_heal, repair and so on.';
COMMENT ON COLUMN audit.decisions.reason IS 'Why, in words.';
COMMENT ON COLUMN audit.decisions.causes IS 'Positions of the entries behind it: the first, and the latest 15.';
COMMENT ON COLUMN audit.decisions.policy IS 'The version of the policy in force.';
COMMENT ON COLUMN audit.decisions.job IS 'The job''s name.';
COMMENT ON COLUMN audit.decisions.recovery IS 'For a job''s decision, the recovery''s number.';
COMMENT ON COLUMN audit.decisions.shadow IS 'True in shadow mode, where nothing goes to the live stream.';
COMMENT ON COLUMN audit.decisions."position" IS 'The entry that was being folded.';
COMMENT ON COLUMN audit.decisions.by_timer IS 'True if a timer that fell due before that entry made it.';
COMMENT ON COLUMN audit.decisions.decision IS 'The whole decision, as published.';
CREATE VIEW audit.standing_history AS
 SELECT decisions.cluster,
    decisions.node,
    decisions.node_key,
    decisions.device,
    decisions.action,
    decisions.wanted,
    decisions.level,
    decisions.codes,
    decisions.rule,
    decisions.reason,
    decisions.seq,
    decisions."time" AS since,
    lead(decisions."time") OVER (PARTITION BY decisions.cluster, decisions.node_key, (ledger.device_key(decisions.device)) ORDER BY decisions.seq) AS until
   FROM audit.decisions
  WHERE ((decisions.action = ANY (ARRAY['release'::text, 'degrade'::text, 'cordon'::text, 'isolate'::text])) AND (NOT decisions.shadow));
COMMENT ON VIEW audit.standing_history IS 'A row for each live standing that a target has had.';
COMMENT ON COLUMN audit.standing_history.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.standing_history.node IS 'The node''s name, as the inventory spells it, else as first reported.';
COMMENT ON COLUMN audit.standing_history.node_key IS 'The node''s name in lower case. Filter and join on this: it is indexed.';
COMMENT ON COLUMN audit.standing_history.device IS 'The device''s id; null for the whole node.';
COMMENT ON COLUMN audit.standing_history.action IS 'release, degrade, cordon or isolate.';
COMMENT ON COLUMN audit.standing_history.wanted IS 'The standing that the guard held back, if any.';
COMMENT ON COLUMN audit.standing_history.level IS 'The fault level behind the decision.';
COMMENT ON COLUMN audit.standing_history.codes IS 'The fault codes behind it.';
COMMENT ON COLUMN audit.standing_history.rule IS 'What set the outcome: level, a frequency rule''s name, hold, self_heal, repair and so on.';
COMMENT ON COLUMN audit.standing_history.reason IS 'Why, in words.';
COMMENT ON COLUMN audit.standing_history.seq IS 'The decision''s number within its cluster.';
COMMENT ON COLUMN audit.standing_history.since IS 'When the target got this standing.';
COMMENT ON COLUMN audit.standing_history.until IS 'When the target got its next standing; null for the current one.';
CREATE FUNCTION audit.standings_at(moment timestamp with time zone) RETURNS SETOF audit.standing_history
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM audit.standing_history WHERE since <= moment AND (until IS NULL OR until > moment) AND action <> 'release'
$$;
COMMENT ON FUNCTION audit.standings_at(moment timestamp with time zone) IS 'The targets that were not at release at that moment, after its decisions.';
CREATE FUNCTION ledger.append(p_cluster text, p_types text[], p_entries text, p_keys uuid[], p_digests bigint[], p_repeats boolean, p_resume boolean, p_epoch bigint, p_earliest bigint, p_latest bigint, OUT o_refusal text, OUT o_position bigint, OUT o_outcomes text, OUT o_epoch bigint, OUT o_now bigint) RETURNS record
    LANGUAGE sql
    AS $$
    SELECT * FROM ledger.append(
        p_cluster, p_types, p_entries, p_keys, p_digests, p_repeats, p_resume, p_epoch, p_earliest, p_latest, '')
$$;
CREATE FUNCTION ledger.append(p_cluster text, p_types text[], p_entries text, p_keys uuid[], p_digests bigint[], p_repeats boolean, p_resume boolean, p_epoch bigint, p_earliest bigint, p_latest bigint, p_senders text, OUT o_refusal text, OUT o_position bigint, OUT o_outcomes text, OUT o_epoch bigint, OUT o_now bigint) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    c ledger.clusters;
    v_skew interval;
    v_now timestamptz;
    v_since timestamptz;
    v_own json[] := '{}';
    v_entries text[] := string_to_array(p_entries, E'\n');
    v_senders text[] := string_to_array(p_senders, ' ', '');
    v_all_new boolean := NOT p_repeats;
BEGIN
    SELECT * INTO c FROM ledger.clusters WHERE name = p_cluster FOR NO KEY UPDATE;
    IF NOT FOUND OR c.imported THEN
        o_refusal := CASE WHEN FOUND THEN 'imported' ELSE 'unknown' END;
        RETURN;
    END IF;
    SELECT k.epoch, k.skew, clock_timestamp() + k.skew, greatest(f.healthy_at, c.watched_from)
    INTO o_epoch, v_skew, v_now, v_since
    FROM ledger.folds f, LATERAL (SELECT * FROM ledger.clock ORDER BY epoch LIMIT 1) k WHERE f.cluster = p_cluster;
    o_now := ledger.to_micros(v_now);
    IF o_epoch = p_epoch AND o_now NOT BETWEEN p_earliest AND p_latest THEN
        o_refusal := 'clock';
        RETURN;
    END IF;
    c.at := greatest(c.at, v_now);
    IF NOT c.stalled AND v_now - v_since > ledger.stall_after() THEN
        c.stalled := true;
        v_own := v_own || json_build_object(
            'type', 'stalled', 'since', to_char(v_since AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'));
    ELSIF c.stalled AND p_resume THEN
        c.stalled := false;
        c.watched_from := c.at;
        v_own := v_own || json_build_object('type', 'resumed');
    END IF;
    IF c.skew <> v_skew THEN
        v_own := v_own || json_build_object('type', 'clock_jump', 'seconds', extract(epoch FROM c.skew - v_skew));
    END IF;
    IF cardinality(v_own) > 0 THEN
        INSERT INTO ledger.log (cluster, position, at, type, entry, checksum)
        SELECT p_cluster, c.position + n, c.at, entry ->> 'type', entry::text, ledger.checksum(c.position + n, c.at, entry::text)
        FROM unnest(v_own) WITH ORDINALITY AS own (entry, n);
        c.position := c.position + cardinality(v_own);
    END IF;
    -- Nearly every key is new, and looking for it first would cost nearly as much as storing it.
    IF v_all_new THEN
        BEGIN
            PERFORM ledger.store_keys(p_keys, p_digests, c.at);
        EXCEPTION WHEN unique_violation THEN
            v_all_new := false;
        END;
    END IF;
    IF NOT v_all_new THEN
        o_outcomes := ledger.judge_keys(p_keys, p_digests);
        SELECT coalesce(array_agg(type ORDER BY n), '{}'), array_agg(entry ORDER BY n),
               array_agg(key ORDER BY n), array_agg(digest ORDER BY n), array_agg(sent_by ORDER BY n)
        INTO p_types, v_entries, p_keys, p_digests, v_senders
        FROM unnest(p_types, v_entries, p_keys, p_digests, v_senders, string_to_array(o_outcomes, NULL))
             WITH ORDINALITY AS given (type, entry, key, digest, sent_by, outcome, n)
        WHERE outcome = 'a';
        PERFORM ledger.store_keys(p_keys, p_digests, c.at);
    END IF;
    o_position := c.position + cardinality(p_types);
    IF cardinality(p_types) = 0 AND cardinality(v_own) = 0 THEN
        RETURN;
    END IF;
    INSERT INTO ledger.log (cluster, position, at, type, entry, checksum, sent_by)
    SELECT p_cluster, n, c.at, type, entry, ledger.checksum(n, c.at, entry), sent_by
    FROM (SELECT generate_series(c.position + 1, o_position) AS n, unnest(p_types) AS type, unnest(v_entries) AS entry,
                 unnest(v_senders) AS sent_by) given;
    UPDATE ledger.clusters
    SET position = o_position, at = c.at, stalled = c.stalled, watched_from = coalesce(c.watched_from, c.at), skew = v_skew
    WHERE name = p_cluster;
END $$;
CREATE FUNCTION ledger.checksum(place bigint, at timestamp with time zone, entry text) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT hashtextextended(entry, place # timestamp_hash_extended(at AT TIME ZONE 'UTC', 0))
$$;
CREATE TABLE ledger.folds (
    cluster text NOT NULL COLLATE pg_catalog."C",
    epoch uuid DEFAULT gen_random_uuid() NOT NULL,
    "position" bigint DEFAULT 0 NOT NULL,
    at timestamp with time zone,
    engine integer DEFAULT 0 NOT NULL,
    next_due timestamp with time zone,
    decided bigint DEFAULT 0 NOT NULL,
    last_live bigint DEFAULT 0 NOT NULL,
    last_shadow bigint DEFAULT 0 NOT NULL,
    published bigint DEFAULT 0 NOT NULL,
    pruned bigint DEFAULT 0 NOT NULL,
    healthy_at timestamp with time zone,
    leased_to text,
    leased_until timestamp with time zone,
    fold_problem text,
    publish_problem text,
    fired bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='20');
CREATE FUNCTION ledger.claim_fold(p_cluster text, p_worker text, p_engine integer, p_lease interval) RETURNS SETOF ledger.folds
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    RETURN QUERY
    UPDATE ledger.folds f SET leased_to = p_worker, leased_until = clock_timestamp() + p_lease
    WHERE f.cluster = p_cluster AND f.engine <= p_engine
      AND f.position < (SELECT c.position FROM ledger.clusters c WHERE c.name = p_cluster)
      AND (f.leased_to IS NULL OR f.leased_to = p_worker
           -- Both ends, so that a clock set back does not prolong a lease.
           OR f.leased_until NOT BETWEEN clock_timestamp() AND clock_timestamp() + 2 * p_lease)
    RETURNING f.*;
END $$;
CREATE FUNCTION ledger.commit_fold(p_cluster text, p_epoch uuid, p_from bigint, p_position bigint, p_at bigint, p_engine integer, p_next_due bigint, p_last_live bigint, p_last_shadow bigint, p_issued jsonb, p_decisions text, p_kinds text, p_keys jsonb, p_values text, p_records jsonb) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    UPDATE ledger.folds f
    SET position = p_position, at = ledger.from_micros(p_at), engine = greatest(f.engine, p_engine),
        next_due = ledger.from_micros(p_next_due), decided = greatest(f.decided, p_last_live, p_last_shadow),
        last_live = greatest(f.last_live, p_last_live), last_shadow = greatest(f.last_shadow, p_last_shadow),
        fold_problem = NULL
    WHERE f.cluster = p_cluster AND f.epoch = p_epoch AND f.position = p_from
      AND ledger.from_micros(p_at) = (SELECT l.at FROM ledger.log l WHERE l.cluster = p_cluster AND l.position = p_position);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO ledger.decisions
    SELECT p_cluster, (i -> 0)::bigint, ledger.from_micros((i -> 1)::bigint), (i -> 2)::bigint, (i -> 3)::boolean,
           (i -> 4)::boolean, i ->> 5, i ->> 6, decision
    FROM (SELECT jsonb_array_elements(p_issued) AS i, unnest(string_to_array(p_decisions, E'\x1e')) AS decision) given;
    PERFORM ledger.store_state(p_cluster, p_kinds, p_keys, p_values);
    INSERT INTO ledger.state_changes (cluster, position, kinds, keys) VALUES (p_cluster, p_position, p_kinds, p_keys);
    PERFORM ledger.store_records(p_cluster, p_records);
    PERFORM pg_notify('faultledger_folds', p_cluster);
    RETURN true;
END $$;
CREATE FUNCTION ledger.commit_slice(p_cluster text, p_epoch uuid, p_from bigint, p_from_fired bigint, p_position bigint, p_fired bigint, p_at bigint, p_engine integer, p_next_due bigint, p_last_live bigint, p_last_shadow bigint, p_issued jsonb, p_decisions text, p_kinds text, p_keys jsonb, p_values text, p_records jsonb) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    UPDATE ledger.folds f
    SET position = p_position, fired = p_fired, at = ledger.from_micros(p_at), engine = greatest(f.engine, p_engine),
        next_due = ledger.from_micros(p_next_due), decided = greatest(f.decided, p_last_live, p_last_shadow),
        last_live = greatest(f.last_live, p_last_live), last_shadow = greatest(f.last_shadow, p_last_shadow),
        fold_problem = NULL
    WHERE f.cluster = p_cluster AND f.epoch = p_epoch AND f.position = p_from AND f.fired = p_from_fired
      AND ledger.from_micros(p_at) = (SELECT l.at FROM ledger.log l WHERE l.cluster = p_cluster AND l.position = p_position);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO ledger.decisions
    SELECT p_cluster, (i -> 0)::bigint, ledger.from_micros((i -> 1)::bigint), (i -> 2)::bigint, (i -> 3)::boolean,
           (i -> 4)::boolean, i ->> 5, i ->> 6, decision
    FROM (SELECT jsonb_array_elements(p_issued) AS i, unnest(string_to_array(p_decisions, E'\x1e')) AS decision) given;
    PERFORM ledger.store_state(p_cluster, p_kinds, p_keys, p_values);
    INSERT INTO ledger.state_changes (cluster, position, fired, kinds, keys)
    VALUES (p_cluster, p_position, p_fired, p_kinds, p_keys);
    PERFORM ledger.store_records(p_cluster, p_records);
    PERFORM pg_notify('faultledger_folds', p_cluster);
    RETURN true;
END $$;
CREATE FUNCTION ledger.create_cluster(p_name text, p_imported boolean, p_at timestamp with time zone, p_types text[], p_entries text[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_at timestamptz := coalesce(p_at, ledger.now());
BEGIN
    INSERT INTO ledger.clusters (name, imported, position, at, skew)
    SELECT p_name, p_imported, cardinality(p_entries), v_at, skew FROM ledger.clock
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO ledger.folds (cluster) VALUES (p_name);
    INSERT INTO ledger.log (cluster, position, at, type, entry, checksum)
    SELECT p_name, n, v_at, type, entry, ledger.checksum(n, v_at, entry)
    FROM unnest(p_types, p_entries) WITH ORDINALITY AS given (type, entry, n);
    RETURN true;
END $$;
CREATE FUNCTION ledger.digest_decisions(p_cluster text, p_after bigint, p_until bigint) RETURNS bytea
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT sha256(coalesce(string_agg(sha256(convert_to(
        concat_ws(' ', seq, ledger.to_micros(at), position, by_timer, shadow, action, quote_nullable(node_key), decision),
        'UTF8')), '' ORDER BY seq), ''))
    FROM ledger.decisions WHERE cluster = p_cluster AND position > p_after AND position <= p_until
$$;
CREATE FUNCTION ledger.digest_entries(p_cluster text, p_after bigint, p_until bigint) RETURNS bytea
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT sha256(coalesce(string_agg(sha256(convert_to(
        concat_ws(' ', position, ledger.to_micros(at), type, entry, sent_by), 'UTF8')), '' ORDER BY position), ''))
    FROM ledger.log WHERE cluster = p_cluster AND position > p_after AND position <= p_until
$$;
CREATE FUNCTION ledger.digest_sealed_state(p_cluster text, p_position bigint) RETURNS bytea
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT sha256(coalesce(string_agg(
        sha256(convert_to(concat_ws(' ', kind, length(key), key, value), 'UTF8')), '' ORDER BY kind, key), ''))
    FROM ledger.sealed_state WHERE cluster = p_cluster AND position = p_position
$$;
CREATE FUNCTION ledger.from_micros(micros bigint) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    SELECT timestamptz 'epoch' + (micros / 1000000) * interval '1 second' + (micros % 1000000) * interval '1 microsecond'
$$;
CREATE FUNCTION ledger.judge_keys(p_keys uuid[], p_digests bigint[]) RETURNS text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    RETURN (
        SELECT string_agg(CASE
            WHEN key IS NULL OR (stored IS NULL AND n = first_n) THEN 'a'
            WHEN digest = coalesce(stored, first_digest) THEN 'd'
            ELSE 'c' END, '' ORDER BY n)
        FROM (
            SELECT given.*, (SELECT k.digest FROM ledger.entry_keys k WHERE k.key = given.key) AS stored,
                   first_value(n) OVER same_key AS first_n, first_value(digest) OVER same_key AS first_digest
            FROM unnest(p_keys, p_digests) WITH ORDINALITY AS given (key, digest, n)
            WINDOW same_key AS (PARTITION BY key ORDER BY n)
        ) judged
    );
END $$;
CREATE FUNCTION ledger.now() RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN clock_timestamp() + (SELECT skew FROM ledger.clock);
END $$;
CREATE FUNCTION ledger.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE EXCEPTION 'ledger.% is append-only: % is refused', TG_TABLE_NAME, TG_OP
        USING ERRCODE = 'insufficient_privilege';
END $$;
CREATE FUNCTION ledger.refuse_unarchived() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF EXISTS (SELECT FROM deleted d JOIN ledger.clusters c ON c.name = d.cluster WHERE d.position > c.archived) THEN
        RAISE EXCEPTION 'ledger.log is append-only: these entries are not archived'
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION ledger.revise_tokens() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE ledger.token_revision SET revision = gen_random_uuid();
    RETURN NULL;
END $$;
CREATE FUNCTION ledger.seal(p_cluster text, p_epoch uuid, p_position bigint, p_fired bigint, p_engine integer, p_block bigint, p_next_due bigint, p_kinds text, p_keys jsonb, p_values text) RETURNS boolean
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
DECLARE
    f ledger.folds;
BEGIN
    SELECT * INTO f FROM ledger.folds
    WHERE cluster = p_cluster AND epoch = p_epoch AND position = p_position AND fired = p_fired AND engine < p_engine
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE ledger.folds
    SET epoch = gen_random_uuid(), engine = p_engine, next_due = ledger.from_micros(p_next_due), fold_problem = NULL
    WHERE cluster = p_cluster;
    IF p_position = 0 THEN
        RETURN true;
    END IF;
    DELETE FROM ledger.state WHERE cluster = p_cluster;
    PERFORM ledger.store_state(p_cluster, p_kinds, p_keys, p_values);
    -- A cluster that nothing was folded in since its last seal keeps that seal, with the state in the new format.
    DELETE FROM ledger.sealed_state WHERE cluster = p_cluster AND position = p_position;
    INSERT INTO ledger.sealed_state SELECT cluster, p_position, kind, key, value FROM ledger.state WHERE cluster = p_cluster;
    INSERT INTO ledger.seals VALUES (p_cluster, p_position, f.at, f.engine, ledger.digest_sealed_state(p_cluster, p_position))
    ON CONFLICT (cluster, position) DO UPDATE SET state_digest = excluded.state_digest;
    INSERT INTO ledger.sealed_blocks (cluster, after, until)
    SELECT p_cluster, after, least(after + p_block, p_position)
    FROM generate_series(
        (SELECT coalesce(max(until), 0) FROM ledger.sealed_blocks WHERE cluster = p_cluster), p_position - 1, p_block
    ) AS after;
    PERFORM pg_notify('faultledger_folds', p_cluster);
    RETURN true;
END $$;
CREATE FUNCTION ledger.skip(p_cluster text, p_target bigint, p_entry text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE ledger.folds SET epoch = gen_random_uuid(), fold_problem = NULL
    WHERE cluster = p_cluster AND position < p_target;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT o_position FROM ledger.append(p_cluster, '{skip}', p_entry, '{NULL}', '{0}', false, false, NULL, NULL, NULL));
END $$;
CREATE FUNCTION ledger.stall_after() RETURNS interval
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT interval '5 seconds' $$;
CREATE FUNCTION ledger.state_after(p_cluster text, p_position bigint, p_fired bigint) RETURNS TABLE(kind text, key text, value text)
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
    SELECT kind, key, (SELECT s.value FROM ledger.state s WHERE s.cluster = p_cluster AND s.kind = c.kind AND s.key = c.key)
    FROM (
        SELECT DISTINCT unnest(string_to_array(kinds, E'\x1e')) AS kind, jsonb_array_elements_text(keys) AS key
        FROM ledger.state_changes WHERE cluster = p_cluster AND (position, fired) > (p_position, p_fired)
    ) c
$$;
CREATE FUNCTION ledger.state_since(p_cluster text, p_position bigint) RETURNS TABLE(kind text, key text, value text)
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
    SELECT kind, key, (SELECT s.value FROM ledger.state s WHERE s.cluster = p_cluster AND s.kind = c.kind AND s.key = c.key)
    FROM (
        SELECT DISTINCT unnest(string_to_array(kinds, E'\x1e')) AS kind, jsonb_array_elements_text(keys) AS key
        FROM ledger.state_changes WHERE cluster = p_cluster AND position > p_position
    ) c
$$;
CREATE FUNCTION ledger.store_keys(p_keys uuid[], p_digests bigint[], p_at timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO ledger.entry_keys (key, digest, at)
    SELECT key, digest, p_at FROM (SELECT unnest(p_keys) AS key, unnest(p_digests) AS digest) given
    WHERE key IS NOT NULL;
END $$;
CREATE FUNCTION ledger.store_records(p_cluster text, p_records jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION ledger.store_records_of_0001(p_cluster text, p_records jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF p_records ? 'faults' THEN
        INSERT INTO ledger.faults
        SELECT p_cluster, r.position, state_key, node_key, node, device, code, level, hardware,
               ledger.from_micros(opened_at), ledger.from_micros(visible_at), ledger.from_micros(closed_at),
               closed_by, repeats, hidden_by, counted
        FROM jsonb_to_recordset(p_records -> 'faults') AS r (
            "position" bigint, state_key text, node_key text, node text, device text, code text, level text,
            hardware boolean, opened_at bigint, visible_at bigint, closed_at bigint, closed_by text, repeats bigint,
            hidden_by text, counted text)
        ON CONFLICT (cluster, position) DO UPDATE SET
            state_key = excluded.state_key, node_key = excluded.node_key, node = excluded.node,
            device = excluded.device, code = excluded.code, level = excluded.level, hardware = excluded.hardware,
            opened_at = excluded.opened_at, visible_at = excluded.visible_at, closed_at = excluded.closed_at,
            closed_by = excluded.closed_by, repeats = excluded.repeats, hidden_by = excluded.hidden_by,
            counted = excluded.counted;
    END IF;
    IF p_records ? 'outages' THEN
        INSERT INTO ledger.outages
        SELECT p_cluster, started_seq, node_key, node, ledger.from_micros(started_at), reason,
               ledger.from_micros(ended_at), ended_seq, ended_by
        FROM jsonb_to_recordset(p_records -> 'outages') AS r (
            started_seq bigint, node_key text, node text, started_at bigint, reason text, ended_at bigint,
            ended_seq bigint, ended_by text)
        ON CONFLICT (cluster, started_seq) DO UPDATE SET
            node_key = excluded.node_key, node = excluded.node, started_at = excluded.started_at,
            reason = excluded.reason, ended_at = excluded.ended_at, ended_seq = excluded.ended_seq,
            ended_by = excluded.ended_by;
    END IF;
    IF p_records ? 'jobs' THEN
        INSERT INTO ledger.jobs
        SELECT p_cluster, r.position, job, ledger.from_micros(started_at), ledger.from_micros(ended_at), state, health,
               pods, ranks, faulty_ranks, faulty_nodes, recoveries
        FROM jsonb_to_recordset(p_records -> 'jobs') AS r (
            "position" bigint, job text, started_at bigint, ended_at bigint, state text, health text, pods integer,
            ranks integer, faulty_ranks integer[], faulty_nodes text[], recoveries integer)
        ON CONFLICT (cluster, position) DO UPDATE SET
            job = excluded.job, started_at = excluded.started_at, ended_at = excluded.ended_at, state = excluded.state,
            health = excluded.health, pods = excluded.pods, ranks = excluded.ranks,
            faulty_ranks = excluded.faulty_ranks, faulty_nodes = excluded.faulty_nodes, recoveries = excluded.recoveries;
    END IF;
    IF p_records ? 'recoveries' THEN
        INSERT INTO ledger.recoveries
        SELECT p_cluster, job_position, recovery, job, kind, hardware, shadow, ledger.from_micros(opened_at),
               ledger.from_micros(ended_at), outcome, ranks, nodes, codes, steps
        FROM jsonb_to_recordset(p_records -> 'recoveries') AS r (
            job_position bigint, recovery integer, job text, kind text, hardware boolean, shadow boolean,
            opened_at bigint, ended_at bigint, outcome text, ranks integer[], nodes text[], codes text[], steps jsonb)
        ON CONFLICT (cluster, job_position, recovery) DO UPDATE SET
            job = excluded.job, kind = excluded.kind, hardware = excluded.hardware, shadow = excluded.shadow,
            opened_at = excluded.opened_at, ended_at = excluded.ended_at, outcome = excluded.outcome,
            ranks = excluded.ranks, nodes = excluded.nodes, codes = excluded.codes, steps = excluded.steps;
    END IF;
    IF p_records ? 'notes' THEN
        INSERT INTO ledger.notes
        SELECT p_cluster, number, ledger.from_micros(at), r.position, kind, r.text, node_key, device, code, job
        FROM jsonb_to_recordset(p_records -> 'notes') AS r (
            number bigint, at bigint, "position" bigint, kind text, "text" text, node_key text, device text, code text,
            job text)
        ON CONFLICT DO NOTHING;
    END IF;
END $$;
CREATE FUNCTION ledger.store_records_of_0004(p_cluster text, p_records jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION ledger.store_state(p_cluster text, p_kinds text, p_keys jsonb, p_values text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    v_kinds text[] := string_to_array(p_kinds, E'\x1e');
    v_values text[] := string_to_array(p_values, E'\x1e', '');
    v_gone record;
BEGIN
    INSERT INTO ledger.state (cluster, kind, key, value)
    SELECT p_cluster, kind, key, value
    FROM (SELECT unnest(v_kinds) AS kind, jsonb_array_elements_text(p_keys) AS key, unnest(v_values) AS value) given
    WHERE value IS NOT NULL
    ON CONFLICT (cluster, kind, key) DO UPDATE SET value = excluded.value;
    -- A single empty value gives an empty array.
    IF p_values = '' OR array_position(v_values, NULL) IS NOT NULL THEN
        FOR v_gone IN
            SELECT kind, key
            FROM (SELECT unnest(v_kinds) AS kind, jsonb_array_elements_text(p_keys) AS key, unnest(v_values) AS value) given
            WHERE value IS NULL
        LOOP
            -- One by one, since a join might be planned as a scan of the cluster's whole state.
            DELETE FROM ledger.state WHERE cluster = p_cluster AND kind = v_gone.kind AND key = v_gone.key;
        END LOOP;
    END IF;
END $$;
CREATE FUNCTION ledger.to_micros(moment timestamp with time zone) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT (extract(epoch FROM moment) * 1000000)::bigint
$$;
CREATE FUNCTION ledger.usual_gpus(p_cluster text) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(mode() WITHIN GROUP (ORDER BY gpus DESC), 8) FROM ledger.node_sizes WHERE cluster = p_cluster
$$;
CREATE TABLE ledger.archives (
    cluster text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    first_at timestamp with time zone NOT NULL,
    at timestamp with time zone NOT NULL,
    seq bigint NOT NULL,
    file text NOT NULL,
    policies text NOT NULL
);
CREATE TABLE ledger.clusters (
    name text NOT NULL COLLATE pg_catalog."C",
    imported boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    "position" bigint DEFAULT 0 NOT NULL,
    at timestamp with time zone NOT NULL,
    archived bigint DEFAULT 0 NOT NULL,
    stalled boolean DEFAULT false NOT NULL,
    watched_from timestamp with time zone,
    skew interval DEFAULT '00:00:00'::interval NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE ledger.log (
    cluster text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C",
    entry text NOT NULL,
    checksum bigint NOT NULL,
    sent_by text COLLATE pg_catalog."C"
);
CREATE VIEW audit.clusters AS
 SELECT c.name AS cluster,
    c.imported,
    COALESCE(( SELECT min(a.first_at) AS min
           FROM ledger.archives a
          WHERE (a.cluster = c.name)), ( SELECT l.at
           FROM ledger.log l
          WHERE ((l.cluster = c.name) AND (l."position" = 1)))) AS observed_from,
        CASE
            WHEN c.imported THEN c.at
            ELSE GREATEST(c.at, (statement_timestamp() + c.skew))
        END AS observed_until,
    c."position",
    c.archived
   FROM ledger.clusters c;
COMMENT ON VIEW audit.clusters IS 'A row for each cluster.';
COMMENT ON COLUMN audit.clusters.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.clusters.imported IS 'True for history that import loaded. Its clock has stopped.';
COMMENT ON COLUMN audit.clusters.observed_from IS 'The log time of the first entry.';
COMMENT ON COLUMN audit.clusters.observed_until IS 'Now; for an imported cluster, the log time of the last entry.';
COMMENT ON COLUMN audit.clusters."position" IS 'The position of the last entry.';
COMMENT ON COLUMN audit.clusters.archived IS 'Entries up to this position are in archive files, and not in these views.';
CREATE TABLE ledger.outages (
    cluster text NOT NULL COLLATE pg_catalog."C",
    started_seq bigint NOT NULL,
    node_key text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    reason text NOT NULL,
    ended_at timestamp with time zone,
    ended_seq bigint,
    ended_by text
);
CREATE VIEW audit.outages AS
 SELECT o.cluster,
    o.node,
    o.node_key,
    o.started_at,
    o.ended_at,
    o.started_seq,
    o.ended_seq,
    o.reason,
    o.ended_by,
    (COALESCE(o.ended_at, ( SELECT c.observed_until
           FROM audit.clusters c
          WHERE (c.cluster = o.cluster))) - o.started_at) AS duration
   FROM ledger.outages o;
COMMENT ON VIEW audit.outages IS 'A row for each stretch in which live decisions had a node cordoned or isolated, wholly or in part.';
COMMENT ON COLUMN audit.outages.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.outages.node IS 'The node''s name, as the inventory spells it, else as first reported.';
COMMENT ON COLUMN audit.outages.node_key IS 'The node''s name in lower case. Filter and join on this: it is indexed.';
COMMENT ON COLUMN audit.outages.started_at IS 'When the node went out.';
COMMENT ON COLUMN audit.outages.ended_at IS 'When it came back; null while it is out.';
COMMENT ON COLUMN audit.outages.started_seq IS 'The decision that took it out.';
COMMENT ON COLUMN audit.outages.ended_seq IS 'The decision that brought it back.';
COMMENT ON COLUMN audit.outages.reason IS 'The reason in the decision that took it out.';
COMMENT ON COLUMN audit.outages.ended_by IS 'The actor of the order that brought it back, else the rule.';
COMMENT ON COLUMN audit.outages.duration IS 'Its length; while it lasts, up to clusters.observed_until.';
CREATE TABLE ledger.faults (
    cluster text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    state_key text NOT NULL COLLATE pg_catalog."C",
    node_key text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL,
    device text,
    code text NOT NULL,
    level text NOT NULL,
    hardware boolean NOT NULL,
    opened_at timestamp with time zone NOT NULL,
    visible_at timestamp with time zone,
    closed_at timestamp with time zone,
    closed_by text,
    repeats bigint NOT NULL,
    hidden_by text,
    counted text
);
CREATE VIEW audit.code_reliability AS
 WITH sums AS (
         SELECT faults.cluster,
            lower(faults.code) AS code_key,
            min(faults.code) AS code,
            count(*) AS faults,
            count(DISTINCT faults.node_key) AS nodes,
            count(*) FILTER (WHERE (faults.visible_at IS NULL)) AS hidden,
            avg((faults.closed_at - faults.opened_at)) AS mttr
           FROM ledger.faults
          GROUP BY faults.cluster, (lower(faults.code))
        ), caused AS (
         SELECT o_1.cluster,
            lower(code.code) AS code_key,
            count(*) AS outages,
            sum(o_1.duration) AS time_out
           FROM (audit.outages o_1
             JOIN audit.decisions d ON (((d.cluster = o_1.cluster) AND (d.seq = o_1.started_seq)))),
            LATERAL unnest(d.codes) code(code)
          GROUP BY o_1.cluster, (lower(code.code))
        )
 SELECT s.cluster,
    s.code,
    s.faults,
    s.nodes,
    s.hidden,
    COALESCE(o.outages, (0)::bigint) AS outages,
    justify_hours(COALESCE(o.time_out, '00:00:00'::interval)) AS time_out,
    (((1)::numeric - (EXTRACT(epoch FROM COALESCE(o.time_out, '00:00:00'::interval)) / NULLIF(((s.nodes)::numeric * EXTRACT(epoch FROM (c.observed_until - c.observed_from))), (0)::numeric))))::double precision AS availability,
    justify_hours(((c.observed_until - c.observed_from) / (s.faults)::double precision)) AS mtbf,
    justify_hours(s.mttr) AS mttr
   FROM ((sums s
     JOIN audit.clusters c USING (cluster))
     LEFT JOIN caused o USING (cluster, code_key));
COMMENT ON VIEW audit.code_reliability IS 'A row for each code that has opened a fault, over the cluster''s whole observed time.';
COMMENT ON COLUMN audit.code_reliability.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.code_reliability.code IS 'The fault code.';
COMMENT ON COLUMN audit.code_reliability.faults IS 'The faults with this code.';
COMMENT ON COLUMN audit.code_reliability.nodes IS 'How many nodes had one.';
COMMENT ON COLUMN audit.code_reliability.hidden IS 'How many of them never became visible.';
COMMENT ON COLUMN audit.code_reliability.outages IS 'The outages whose first decision names this code.';
COMMENT ON COLUMN audit.code_reliability.time_out IS 'The sum of those outages.';
COMMENT ON COLUMN audit.code_reliability.availability IS 'The share of those nodes'' observed time that those outages left, from 0 to 1.';
COMMENT ON COLUMN audit.code_reliability.mtbf IS 'Mean time between faults anywhere in the cluster: the observed time, divided by faults.';
COMMENT ON COLUMN audit.code_reliability.mttr IS 'Mean time to repair: from opening to closing, over the faults that have closed.';
CREATE VIEW audit.entries AS
 SELECT l.cluster,
    l."position",
    l.at,
    l.type,
    ((l.entry)::jsonb ->> 'id'::text) AS id,
    ((l.entry)::jsonb ->> 'source'::text) AS source,
    ((l.entry)::jsonb ->> 'node'::text) AS node,
    ((l.entry)::jsonb ->> 'device'::text) AS device,
    ((l.entry)::jsonb ->> 'job'::text) AS job,
    ((l.entry)::jsonb ->> 'actor'::text) AS actor,
    ((l.entry)::jsonb ->> 'on_behalf_of'::text) AS on_behalf_of,
    ((l.entry)::jsonb ->> 'reason'::text) AS reason,
    ((l.type = 'void'::text) OR ((l.cluster, l."position") IN ( SELECT s.cluster,
            (((s.entry)::jsonb ->> 'target'::text))::bigint AS int8
           FROM ledger.log s
          WHERE (s.type = 'skip'::text)))) AS skipped,
    (l.entry)::jsonb AS entry,
    COALESCE(l.sent_by, ((l.entry)::jsonb ->> 'actor'::text)) AS sent_by
   FROM ledger.log l;
COMMENT ON VIEW audit.entries IS 'The log: a row for each entry that is not archived.';
COMMENT ON COLUMN audit.entries.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.entries."position" IS '1, 2, 3 and so on, in commit order.';
COMMENT ON COLUMN audit.entries.at IS 'Log time, which never goes back.';
COMMENT ON COLUMN audit.entries.type IS 'report, node, hold, release, policy, job, tick and so on.';
COMMENT ON COLUMN audit.entries.id IS 'The sender''s id for the entry. With source, it makes a repeat a duplicate.';
COMMENT ON COLUMN audit.entries.source IS 'Who sent it, in the sender''s own words.';
COMMENT ON COLUMN audit.entries.node IS 'The node, as the sender spelled it.';
COMMENT ON COLUMN audit.entries.device IS 'The device, as the sender spelled it.';
COMMENT ON COLUMN audit.entries.job IS 'The job''s name.';
COMMENT ON COLUMN audit.entries.actor IS 'For an order or a policy, the name of the token that sent it.';
COMMENT ON COLUMN audit.entries.on_behalf_of IS 'For an order, the person in whose name it was sent.';
COMMENT ON COLUMN audit.entries.reason IS 'For an order or a policy, the reason given.';
COMMENT ON COLUMN audit.entries.skipped IS 'True if skip voided the entry.';
COMMENT ON COLUMN audit.entries.entry IS 'The whole entry.';
COMMENT ON COLUMN audit.entries.sent_by IS 'The name of the token that sent it. Null for the service''s own, and for what release 0.1.0 logged with no actor.';
CREATE TABLE ledger.state (
    cluster text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
)
WITH (fillfactor='60');
CREATE VIEW audit.faults AS
 SELECT f.cluster,
    f."position",
    f.node,
    f.node_key,
    f.device,
    f.code,
    f.level,
    f.hardware,
    f.opened_at,
    f.visible_at,
    f.closed_at,
    f.closed_by,
    COALESCE(( SELECT (((s.value)::jsonb #>> '{episode,repeats}'::text[]))::bigint AS int8
           FROM ledger.state s
          WHERE ((f.closed_at IS NULL) AND (s.cluster = f.cluster) AND (s.kind = 'fault'::text) AND (s.key = f.state_key))), f.repeats) AS repeats,
    f.hidden_by,
    f.counted
   FROM ledger.faults f;
COMMENT ON VIEW audit.faults IS 'A row for each opening of a fault, hidden or not.';
COMMENT ON COLUMN audit.faults.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.faults."position" IS 'The position of the report that opened it.';
COMMENT ON COLUMN audit.faults.node IS 'The node''s name, as the inventory spells it, else as first reported.';
COMMENT ON COLUMN audit.faults.node_key IS 'The node''s name in lower case. Filter and join on this: it is indexed.';
COMMENT ON COLUMN audit.faults.device IS 'The device''s id; null for the whole node.';
COMMENT ON COLUMN audit.faults.code IS 'The fault code.';
COMMENT ON COLUMN audit.faults.level IS 'Its latest level.';
COMMENT ON COLUMN audit.faults.hardware IS 'False if the policy puts the code down to the running program.';
COMMENT ON COLUMN audit.faults.opened_at IS 'The log time of its opening.';
COMMENT ON COLUMN audit.faults.visible_at IS 'When it took effect; null if it has stayed hidden.';
COMMENT ON COLUMN audit.faults.closed_at IS 'The log time of its closing; null while it is open.';
COMMENT ON COLUMN audit.faults.closed_by IS 'What closed it: a recovery, expiry, a repair or an order.';
COMMENT ON COLUMN audit.faults.repeats IS 'How often it was reported again while open.';
COMMENT ON COLUMN audit.faults.hidden_by IS 'The first filter that hid it, even if it showed later; null if none did.';
COMMENT ON COLUMN audit.faults.counted IS 'Its place in the frequency windows, in words.';
CREATE TABLE ledger.incidents (
    cluster text NOT NULL COLLATE pg_catalog."C",
    incident bigint NOT NULL,
    domain text NOT NULL,
    shadow boolean NOT NULL,
    began_at timestamp with time zone NOT NULL,
    opened_at timestamp with time zone NOT NULL,
    closed_at timestamp with time zone,
    codes text[] NOT NULL,
    nodes text[] NOT NULL,
    jobs text[] NOT NULL,
    suspects text[] NOT NULL
);
CREATE VIEW audit.incidents AS
 SELECT incidents.cluster,
    incidents.incident,
    incidents.domain,
    incidents.shadow,
    incidents.began_at,
    incidents.opened_at,
    incidents.closed_at,
    incidents.codes,
    incidents.nodes,
    incidents.jobs,
    incidents.suspects
   FROM ledger.incidents;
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
CREATE TABLE ledger.jobs (
    cluster text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    job text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone,
    state text NOT NULL,
    health text NOT NULL,
    pods integer NOT NULL,
    ranks integer NOT NULL,
    faulty_ranks integer[] NOT NULL,
    faulty_nodes text[] NOT NULL,
    recoveries integer NOT NULL,
    owner text,
    account text,
    name text
);
CREATE VIEW audit.jobs AS
 SELECT jobs.cluster,
    jobs."position",
    jobs.job,
    jobs.started_at,
    jobs.ended_at,
    jobs.state,
    jobs.health,
    jobs.pods,
    jobs.ranks,
    jobs.faulty_ranks,
    jobs.faulty_nodes,
    jobs.recoveries,
    jobs.owner,
    jobs.account,
    jobs.name
   FROM ledger.jobs;
COMMENT ON VIEW audit.jobs IS 'A row for each job, from its registration to its end. A name that is used again gets another row.';
COMMENT ON COLUMN audit.jobs.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.jobs."position" IS 'The position of its first job entry.';
COMMENT ON COLUMN audit.jobs.job IS 'The job''s name.';
COMMENT ON COLUMN audit.jobs.started_at IS 'When it was registered.';
COMMENT ON COLUMN audit.jobs.ended_at IS 'When it ended; null until then.';
COMMENT ON COLUMN audit.jobs.state IS 'running, downgraded, recovering or failed; see ended_at for whether it is over.';
COMMENT ON COLUMN audit.jobs.health IS 'Healthy, SubHealthy or UnHealthy, from the faults on its targets.';
COMMENT ON COLUMN audit.jobs.pods IS 'How many nodes it is placed on.';
COMMENT ON COLUMN audit.jobs.ranks IS 'How many ranks it has.';
COMMENT ON COLUMN audit.jobs.faulty_ranks IS 'The ranks that are faulty now, or were at its end.';
COMMENT ON COLUMN audit.jobs.faulty_nodes IS 'The nodes of those ranks.';
COMMENT ON COLUMN audit.jobs.recoveries IS 'How many recoveries it has had.';
COMMENT ON COLUMN audit.jobs.owner IS 'The user of its job entry.';
COMMENT ON COLUMN audit.jobs.account IS 'The account of its job entry.';
COMMENT ON COLUMN audit.jobs.name IS 'What its owner calls it.';
CREATE VIEW audit.losses AS
 SELECT c.name AS cluster,
    l.since,
    l.until,
    l.gpus,
    l.gpu_hours,
    l.node_out,
    l.planned,
    l.cause,
    l.node,
    l.job,
    l.owner,
    l.account,
    l.assumed,
    l.outage_seq,
    l.recovery_seq
   FROM ledger.clusters c,
    LATERAL audit.losses_between(c.name, NULL::timestamp with time zone, NULL::timestamp with time zone) l(since, until, gpus, gpu_hours, node_out, planned, cause, node, job, owner, account, assumed, outage_seq, recovery_seq);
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
CREATE VIEW audit.node_reliability AS
 WITH events AS (
         SELECT faults.cluster,
            faults.node_key,
            faults.node,
            faults.opened_at AS at,
            true AS is_fault,
            (faults.hardware AND (faults.visible_at IS NOT NULL) AND (faults.level <> 'NotHandleFault'::text)) AS is_hardware_fault,
            NULL::interval AS duration,
            false AS ended
           FROM ledger.faults
        UNION ALL
         SELECT outages.cluster,
            outages.node_key,
            outages.node,
            outages.started_at,
            false,
            false,
            outages.duration,
            (outages.ended_at IS NOT NULL)
           FROM audit.outages
        ), sums AS (
         SELECT events.cluster,
            events.node_key,
            (array_agg(events.node ORDER BY events.at DESC))[1] AS node,
            count(*) FILTER (WHERE events.is_fault) AS faults,
            count(*) FILTER (WHERE events.is_hardware_fault) AS hardware_faults,
            count(events.duration) AS outages,
            justify_hours(COALESCE(sum(events.duration), '00:00:00'::interval)) AS time_out,
            avg(events.duration) FILTER (WHERE events.ended) AS mttr
           FROM events
          GROUP BY events.cluster, events.node_key
        )
 SELECT s.cluster,
    s.node,
    s.node_key,
    s.faults,
    s.hardware_faults,
    s.outages,
    s.time_out,
    (((1)::numeric - (EXTRACT(epoch FROM s.time_out) / NULLIF(EXTRACT(epoch FROM (c.observed_until - c.observed_from)), (0)::numeric))))::double precision AS availability,
    justify_hours((((c.observed_until - c.observed_from) - s.time_out) / (NULLIF(s.hardware_faults, 0))::double precision)) AS mtbf,
    justify_hours(s.mttr) AS mttr
   FROM (sums s
     JOIN audit.clusters c USING (cluster));
COMMENT ON VIEW audit.node_reliability IS 'A row for each node that has had a fault or an outage, over the cluster''s whole observed time.';
COMMENT ON COLUMN audit.node_reliability.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.node_reliability.node IS 'The node''s name, as the inventory spells it, else as first reported.';
COMMENT ON COLUMN audit.node_reliability.node_key IS 'The node''s name in lower case. Filter and join on this: it is indexed.';
COMMENT ON COLUMN audit.node_reliability.faults IS 'All its faults.';
COMMENT ON COLUMN audit.node_reliability.hardware_faults IS 'Its hardware faults that became visible, above NotHandleFault.';
COMMENT ON COLUMN audit.node_reliability.outages IS 'How often it went out.';
COMMENT ON COLUMN audit.node_reliability.time_out IS 'The sum of its outages.';
COMMENT ON COLUMN audit.node_reliability.availability IS 'The share of the observed time in which it was not out, from 0 to 1.';
COMMENT ON COLUMN audit.node_reliability.mtbf IS 'Mean time between faults: its time in service, divided by hardware_faults.';
COMMENT ON COLUMN audit.node_reliability.mttr IS 'Mean time to repair: the mean length of its outages that have ended.';
CREATE TABLE ledger.notes (
    cluster text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    "position" bigint NOT NULL,
    kind text NOT NULL,
    text text NOT NULL,
    node_key text COLLATE pg_catalog."C",
    device text,
    code text,
    job text,
    level_before text,
    level_after text,
    message text
);
CREATE VIEW audit.notes AS
 SELECT notes.cluster,
    notes.number,
    notes.at,
    notes."position",
    notes.kind,
    notes.text,
    notes.node_key,
    notes.device,
    notes.code,
    notes.job
   FROM ledger.notes;
COMMENT ON VIEW audit.notes IS 'Why an entry or a timer did what it did, where no decision says so.';
COMMENT ON COLUMN audit.notes.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.notes.number IS '1, 2, 3 and so on, within the cluster.';
COMMENT ON COLUMN audit.notes.at IS 'The log time of what it tells.';
COMMENT ON COLUMN audit.notes."position" IS 'The entry that it is about.';
COMMENT ON COLUMN audit.notes.kind IS 'late, hidden, visible, job_to_blame, quarantine, guard, ignored and so on.';
COMMENT ON COLUMN audit.notes.text IS 'The note, in words.';
COMMENT ON COLUMN audit.notes.node_key IS 'The node''s name in lower case. Filter and join on this: it is indexed.';
COMMENT ON COLUMN audit.notes.device IS 'The device''s id; null for the whole node.';
COMMENT ON COLUMN audit.notes.code IS 'The fault code.';
COMMENT ON COLUMN audit.notes.job IS 'The job that it is about, if any. Compare it without regard to case.';
CREATE TABLE ledger.recoveries (
    cluster text NOT NULL COLLATE pg_catalog."C",
    job_position bigint NOT NULL,
    recovery integer NOT NULL,
    job text NOT NULL,
    kind text NOT NULL,
    hardware boolean NOT NULL,
    shadow boolean NOT NULL,
    opened_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone,
    outcome text,
    ranks integer[] NOT NULL,
    nodes text[] NOT NULL,
    codes text[] NOT NULL,
    steps jsonb NOT NULL
);
CREATE VIEW audit.recoveries AS
 SELECT recoveries.cluster,
    recoveries.job,
    recoveries.job_position,
    recoveries.recovery,
    recoveries.kind,
    recoveries.hardware,
    recoveries.shadow,
    recoveries.opened_at,
    recoveries.ended_at,
    recoveries.outcome,
        CASE
            WHEN (recoveries.outcome = 'recovered'::text) THEN (recoveries.ended_at - recoveries.opened_at)
            ELSE NULL::interval
        END AS time_to_recover,
    recoveries.ranks,
    recoveries.nodes,
    recoveries.codes,
    recoveries.steps
   FROM ledger.recoveries;
COMMENT ON VIEW audit.recoveries IS 'A row for each recovery of a job.';
COMMENT ON COLUMN audit.recoveries.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.recoveries.job IS 'The job''s name.';
COMMENT ON COLUMN audit.recoveries.job_position IS 'Joins to jobs.position.';
COMMENT ON COLUMN audit.recoveries.recovery IS '1, 2, 3 and so on, within the job.';
COMMENT ON COLUMN audit.recoveries.kind IS 'fault, sub_health, hot_switch, upgrade or stress_test.';
COMMENT ON COLUMN audit.recoveries.hardware IS 'True if a hardware fault was among its causes.';
COMMENT ON COLUMN audit.recoveries.shadow IS 'True in shadow mode, where nothing goes to the live stream.';
COMMENT ON COLUMN audit.recoveries.opened_at IS 'When it opened.';
COMMENT ON COLUMN audit.recoveries.ended_at IS 'When it ended; null while it runs.';
COMMENT ON COLUMN audit.recoveries.outcome IS 'recovered, job_failed, job_ended, overtaken by a fault, and so on; null while it runs.';
COMMENT ON COLUMN audit.recoveries.time_to_recover IS 'From opened_at to ended_at, if the outcome is recovered.';
COMMENT ON COLUMN audit.recoveries.ranks IS 'The faulty ranks.';
COMMENT ON COLUMN audit.recoveries.nodes IS 'The nodes of those ranks.';
COMMENT ON COLUMN audit.recoveries.codes IS 'The fault codes behind it.';
COMMENT ON COLUMN audit.recoveries.steps IS 'Its decisions in order: time, action, seq, and strategy, scope and outcome where they apply.';
CREATE TABLE ledger.repairs (
    cluster text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    node_key text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL,
    device text,
    step text NOT NULL,
    shadow boolean NOT NULL,
    ordered_at timestamp with time zone NOT NULL,
    codes text[] NOT NULL,
    reason text NOT NULL,
    claimed_by text,
    claimed_at timestamp with time zone,
    ended_at timestamp with time zone,
    outcome text,
    message text
);
CREATE VIEW audit.repairs AS
 SELECT repairs.cluster,
    repairs.seq,
    repairs.node,
    repairs.node_key,
    repairs.device,
    repairs.step,
    repairs.shadow,
    repairs.ordered_at,
    repairs.codes,
    repairs.reason,
    repairs.claimed_by,
    repairs.claimed_at,
    repairs.ended_at,
    repairs.outcome,
    repairs.message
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
COMMENT ON COLUMN audit.repairs.outcome IS 'done, passed, failed, not_run, timed_out, cancelled, replaced (by a reboot), or lifted (a person is no longer needed).';
COMMENT ON COLUMN audit.repairs.message IS 'What the answer or the order said.';
CREATE VIEW audit.reports AS
 SELECT l.cluster,
    l."position",
    l.at,
    r.id,
    r.source,
    r.node,
    r.device,
    r.code,
    COALESCE(r.assertion, 'occur'::text) AS assertion,
    LEAST(r."time", l.at) AS "time",
    r."time" AS reported_time,
    COALESCE((r."time" > (l.at + '00:05:00'::interval)), false) AS time_ahead,
    r.level,
    (r.ttl * '00:00:01'::interval) AS ttl,
    r.message,
    r.labels
   FROM ledger.log l,
    LATERAL jsonb_to_record((l.entry)::jsonb) r(id text, source text, node text, device text, code text, assertion text, "time" timestamp with time zone, level text, ttl double precision, message text, labels jsonb)
  WHERE (l.type = 'report'::text);
COMMENT ON VIEW audit.reports IS 'A row for each report in the log, whatever it led to.';
COMMENT ON COLUMN audit.reports.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.reports."position" IS 'The report''s place in the log.';
COMMENT ON COLUMN audit.reports.at IS 'Log time: when the service took it.';
COMMENT ON COLUMN audit.reports.id IS 'The sender''s id for the entry. With source, it makes a repeat a duplicate.';
COMMENT ON COLUMN audit.reports.source IS 'Who sent it, in the sender''s own words.';
COMMENT ON COLUMN audit.reports.node IS 'The node, as the reporter spelled it.';
COMMENT ON COLUMN audit.reports.device IS 'The device, as the reporter spelled it; null for the whole node.';
COMMENT ON COLUMN audit.reports.code IS 'The fault code.';
COMMENT ON COLUMN audit.reports.assertion IS 'occur, recover or once.';
COMMENT ON COLUMN audit.reports."time" IS 'When it happened: reported_time, or at if that is earlier or there is none.';
COMMENT ON COLUMN audit.reports.reported_time IS 'The time as sent, from the reporter''s clock.';
COMMENT ON COLUMN audit.reports.time_ahead IS 'True if reported_time is over 5 minutes ahead of at: the reporter''s clock is wrong.';
COMMENT ON COLUMN audit.reports.level IS 'The level that the reporter gave, if any. The policy may overrule it.';
COMMENT ON COLUMN audit.reports.ttl IS 'The lifetime that the reporter gave, if any.';
COMMENT ON COLUMN audit.reports.message IS 'The reporter''s text.';
COMMENT ON COLUMN audit.reports.labels IS 'The reporter''s labels.';
CREATE VIEW ledger.deeds_of_people AS
 SELECT log.cluster,
    (lower(((log.entry)::jsonb ->> 'node'::text)) COLLATE "C") AS node_key,
    log."position"
   FROM ledger.log
  WHERE ((log.type = ANY (ARRAY['hold'::text, 'unhold'::text, 'release'::text, 'retire'::text, 'repair'::text, 'check'::text])) AND ((log.type <> ALL (ARRAY['repair'::text, 'check'::text])) OR (log.entry ~~ '%"source":"console"%'::text)))
UNION ALL
 SELECT l.cluster,
    d.node_key,
    l."position"
   FROM (ledger.log l
     JOIN ledger.decisions d ON (((d.cluster = l.cluster) AND (d."position" = l."position") AND (NOT d.by_timer))))
  WHERE ((l.type = ANY (ARRAY['incident'::text, 'resume_checks'::text])) AND (d.node_key IS NOT NULL));
CREATE VIEW ledger.fault_spells AS
 SELECT f.cluster,
    f.node_key,
    f."position",
    f.code,
    f.visible_at,
    f.closed_at,
    (tstzrange(f.visible_at, f.closed_at) * tstzrange(changes.times[(had.place - 1)], changes.times[had.place])) AS during
   FROM ledger.faults f,
    LATERAL ( SELECT array_agg(n.at ORDER BY n.number) AS times,
            ((array_agg(n.level_before ORDER BY n.number))[1:1] || array_agg(n.level_after ORDER BY n.number)) AS levels
           FROM ledger.notes n
          WHERE ((n.cluster = f.cluster) AND (n.node_key = f.node_key) AND (n."position" = f."position") AND (n.level_after IS NOT NULL))) changes,
    LATERAL unnest(COALESCE(changes.levels, ARRAY[f.level])) WITH ORDINALITY had(level, place)
  WHERE ((f.visible_at < COALESCE(f.closed_at, 'infinity'::timestamp with time zone)) AND (had.level = ANY (ARRAY['FreeRestartNPU'::text, 'RestartNPU'::text, 'PreSeparateNPU'::text, 'SeparateNPU'::text, 'ManuallySeparateNPU'::text])));
CREATE VIEW ledger.outage_causes AS
 SELECT o.cluster,
    o.started_seq,
    o.node_key,
    o.node,
    o.started_at,
    o.reason,
    o.ended_at,
    o.ended_seq,
    o.ended_by,
    standings.holds,
    standings.cause_positions,
    standings.quarantine_causes,
    standings.quarantine_times,
    ((COALESCE(standings.held, '{}'::tstzmultirange) - COALESCE(standings.faulty, '{}'::tstzmultirange)) - COALESCE(unseen.faulty, '{}'::tstzmultirange)) AS planned,
    COALESCE(standings.cause, unseen.cause) AS cause,
    LEAST(standings.first_at, unseen.first_at) AS out_at
   FROM ledger.outages o,
    LATERAL ( SELECT range_agg(spells.during) FILTER (WHERE spells.is_planned) AS held,
            range_agg(spells.during) FILTER (WHERE (NOT spells.is_planned)) AS faulty,
            (array_agg(spells.rule ORDER BY spells.seq) FILTER (WHERE spells.is_planned))[1] AS holds,
            (array_agg(COALESCE(NULLIF(array_to_string(spells.codes, ' + '::text), ''::text), spells.rule) ORDER BY spells.seq) FILTER (WHERE (NOT spells.is_planned)))[1] AS cause,
            (jsonb_agg(spells.causes ORDER BY spells.seq) FILTER (WHERE (NOT spells.is_planned)) -> 0) AS cause_positions,
            min(lower(spells.during)) FILTER (WHERE (NOT spells.is_planned)) AS first_at,
            array_agg(array_to_string(spells.codes, ' + '::text)) FILTER (WHERE spells.is_quarantine) AS quarantine_causes,
            array_agg(spells.during) FILTER (WHERE spells.is_quarantine) AS quarantine_times
           FROM ( SELECT d.seq,
                    d.action,
                    j.rule,
                    j.codes,
                    j.causes,
                    tstzrange(d.at, lead(d.at) OVER target) AS during,
                    ((j.codes <> '{}'::text[]) AND ((j.rule <> 'level'::text) OR (j.level = 'ManuallySeparateNPU'::text))) AS is_quarantine,
                    (
                        CASE
                            WHEN ((j.rule = 'checks'::text) AND (j.level IS NULL)) THEN COALESCE(lag(j.rule) OVER target, ''::text)
                            ELSE j.rule
                        END = ANY (ARRAY['hold'::text, 'window'::text])) AS is_planned
                   FROM ledger.decisions d,
                    LATERAL jsonb_to_record((d.decision)::jsonb) j(device text, rule text, level text, codes text[], causes jsonb)
                  WHERE ((d.cluster = o.cluster) AND (d.node_key = o.node_key) AND (NOT d.shadow) AND ((d.seq >= o.started_seq) AND (d.seq <= COALESCE(o.ended_seq, '9223372036854775807'::bigint))) AND (d.action = ANY (ARRAY['release'::text, 'degrade'::text, 'cordon'::text, 'isolate'::text])))
                  WINDOW target AS (PARTITION BY (ledger.device_key(j.device)) ORDER BY d.seq)) spells
          WHERE (spells.action = ANY (ARRAY['cordon'::text, 'isolate'::text]))) standings,
    LATERAL ( SELECT range_agg(troubles.during) AS faulty,
            (array_agg(troubles.cause ORDER BY troubles.during))[1] AS cause,
            min(lower(troubles.during)) AS first_at
           FROM ( SELECT f.code AS cause,
                    f.during
                   FROM ledger.fault_spells f
                  WHERE ((f.cluster = o.cluster) AND (f.node_key = o.node_key) AND (f.visible_at < COALESCE(o.ended_at, 'infinity'::timestamp with time zone)) AND (COALESCE(f.closed_at, 'infinity'::timestamp with time zone) > o.started_at))
                UNION ALL
                 SELECT COALESCE(NULLIF(array_to_string(r.codes, ' + '::text), ''::text), 'checks'::text) AS "coalesce",
                    tstzrange(r.ordered_at, r.ended_at) AS tstzrange
                   FROM ledger.repairs r
                  WHERE ((r.cluster = o.cluster) AND (r.node_key = o.node_key) AND (NOT r.shadow) AND (r.step = ANY (ARRAY['reset'::text, 'reboot'::text, 'escalate'::text])))) troubles
          WHERE ((standings.holds IS NOT NULL) AND (troubles.during && tstzrange(o.started_at, o.ended_at)))) unseen;
CREATE VIEW ledger.retirements AS
 SELECT d.cluster,
    d.seq
   FROM ledger.decisions d,
    LATERAL jsonb_to_record((d.decision)::jsonb) j(rule text, device text)
  WHERE ((j.rule = 'retire'::text) AND COALESCE(( SELECT (((l.entry)::jsonb ->> 'device'::text) IS NULL)
           FROM ledger.log l
          WHERE ((l.cluster = d.cluster) AND (l."position" = d."position"))), ((j.device IS NULL) OR (NOT (EXISTS ( SELECT
           FROM ledger.state s
          WHERE ((s.cluster = d.cluster) AND (s.kind = 'inventory'::text) AND (s.key = d.node_key))))))));
CREATE VIEW audit.returns AS
 SELECT o.cluster,
    o.node,
    o.node_key,
    o.started_seq,
    o.cause,
    fault.at AS fault_at,
    o.ended_at AS returned_at,
        CASE
            WHEN (( SELECT r.seq
               FROM ledger.retirements r
              WHERE ((r.cluster = o.cluster) AND (r.seq = o.ended_seq))) IS NULL) THEN (o.ended_at - fault.at)
            ELSE NULL::interval
        END AS time_to_return,
    (NOT ((o.holds IS NOT NULL) OR (last.rule = ANY (ARRAY['unhold'::text, 'release'::text, 'retire'::text, 'incident'::text, 'policy'::text])) OR steps.called_a_person OR fault.closed_by_order OR (EXISTS ( SELECT
           FROM ( SELECT (jsonb_array_elements((( SELECT jsonb_object_agg(by_node.key, by_node.positions) AS jsonb_object_agg
                           FROM ( SELECT ((c.name || ' '::text) || p.node_key) AS key,
                                    jsonb_agg(p."position") AS positions
                                   FROM (ledger.clusters c
                                     JOIN ledger.deeds_of_people p ON ((p.cluster = c.name)))
                                  GROUP BY ((c.name || ' '::text) || p.node_key)) by_node) -> ((o.cluster || ' '::text) || o.node_key))))::bigint AS "position"
                UNION ALL
                 SELECT n."position"
                   FROM ledger.notes n
                  WHERE ((n.cluster = o.cluster) AND (n.node_key = o.node_key) AND (n.kind = 'by_alias'::text))) deed
          WHERE ((deed."position" > (first."position" - (first.by_timer)::integer)) AND (deed."position" <= (last."position" - (last.by_timer)::integer))))))) AS no_person,
    steps.repaired
   FROM (ledger.outage_causes o
     JOIN ledger.decisions first ON (((first.cluster = o.cluster) AND (first.seq = o.started_seq)))),
    LATERAL ( SELECT d."position",
            d.by_timer,
            ((d.decision)::jsonb ->> 'rule'::text) AS rule
           FROM ledger.decisions d
          WHERE ((d.cluster = o.cluster) AND (d.seq = o.ended_seq))) last,
    LATERAL ( SELECT COALESCE(bool_or((r.step = ANY (ARRAY['escalate'::text, 'overdue'::text]))), false) AS called_a_person,
            COALESCE(bool_or(((r.step = ANY (ARRAY['reset'::text, 'reboot'::text])) AND (r.outcome = 'done'::text))), false) AS repaired
           FROM ledger.repairs r
          WHERE ((r.cluster = o.cluster) AND (r.node_key = o.node_key) AND ((r.seq >= o.started_seq) AND (r.seq <= o.ended_seq)) AND (NOT r.shadow))) steps,
    LATERAL ( SELECT GREATEST(LEAST(COALESCE(o.out_at, o.started_at), min(f.opened_at) FILTER (WHERE (o.cause_positions @> to_jsonb(f."position")))), ( SELECT p.ended_at
                   FROM ledger.outages p
                  WHERE ((p.cluster = o.cluster) AND (p.node_key = o.node_key) AND (p.started_seq < o.started_seq))
                  ORDER BY p.started_seq DESC
                 LIMIT 1)) AS at,
            COALESCE(bool_or(((f.closed_by = ANY (ARRAY['release'::text, 'retire'::text, 'incident'::text])) AND (f.closed_at > o.started_at) AND (f.closed_at <= o.ended_at))), false) AS closed_by_order
           FROM ledger.faults f
          WHERE ((f.cluster = o.cluster) AND (f.node_key = o.node_key) AND (COALESCE(f.closed_at, 'infinity'::timestamp with time zone) >= o.started_at))) fault
  WHERE ((o.cause IS NOT NULL) AND (last.rule <> ALL (ARRAY['alias'::text, 'guard'::text])));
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
CREATE VIEW audit.standings AS
 SELECT h.cluster,
    h.node,
    h.node_key,
    h.device,
    h.action,
    h.wanted,
        CASE
            WHEN (t.present IS NULL) THEN h.level
            ELSE (t.present ->> 'level'::text)
        END AS level,
        CASE
            WHEN (t.present IS NULL) THEN h.codes
            ELSE ARRAY( SELECT jsonb_array_elements_text((t.present -> 'codes'::text)) AS jsonb_array_elements_text)
        END AS codes,
    COALESCE((t.present ->> 'rule'::text), h.rule) AS rule,
    COALESCE((t.present ->> 'reason'::text), h.reason) AS reason,
    h.seq,
    h.since,
    ( SELECT o.started_at
           FROM ledger.outages o
          WHERE ((o.cluster = h.cluster) AND (o.node_key = h.node_key) AND (o.ended_at IS NULL))
         LIMIT 1) AS out_since
   FROM (audit.standing_history h
     LEFT JOIN LATERAL ( SELECT (targets.target -> 'present'::text) AS present
           FROM ledger.state s,
            LATERAL jsonb_each(((s.value)::jsonb -> 'targets'::text)) targets(device, target)
          WHERE ((s.cluster = h.cluster) AND (s.kind = 'node'::text) AND (s.key = h.node_key) AND (((targets.target -> 'seq'::text))::bigint = h.seq))) t ON (true))
  WHERE ((h.until IS NULL) AND (h.action <> 'release'::text));
COMMENT ON VIEW audit.standings IS 'A row for each target whose live standing is not release. For the past, see standings_at(time).';
COMMENT ON COLUMN audit.standings.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.standings.node IS 'The node''s name, as the inventory spells it, else as first reported.';
COMMENT ON COLUMN audit.standings.node_key IS 'The node''s name in lower case. Filter and join on this: it is indexed.';
COMMENT ON COLUMN audit.standings.device IS 'The device''s id; null for the whole node.';
COMMENT ON COLUMN audit.standings.action IS 'degrade, cordon or isolate.';
COMMENT ON COLUMN audit.standings.wanted IS 'The standing that the guard held back, if any.';
COMMENT ON COLUMN audit.standings.level IS 'The fault level that holds it there now.';
COMMENT ON COLUMN audit.standings.codes IS 'The fault codes that hold it there now.';
COMMENT ON COLUMN audit.standings.rule IS 'What set the outcome: level, a frequency rule''s name, hold, self_heal, repair and so on.';
COMMENT ON COLUMN audit.standings.reason IS 'What holds it there now, in words.';
COMMENT ON COLUMN audit.standings.seq IS 'The decision''s number within its cluster.';
COMMENT ON COLUMN audit.standings.since IS 'When the target got this standing.';
COMMENT ON COLUMN audit.standings.out_since IS 'When the node went out of service; null if it is in service.';
CREATE TABLE ledger.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE ledger.archived_state (
    cluster text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE ledger.backtests (
    id uuid NOT NULL,
    number integer NOT NULL,
    cluster text NOT NULL COLLATE pg_catalog."C",
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    asked_at timestamp with time zone DEFAULT now() NOT NULL,
    first_position bigint NOT NULL,
    last_position bigint NOT NULL,
    candidate text NOT NULL,
    worker text,
    leased_until timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    done bigint DEFAULT 0 NOT NULL,
    result text,
    problem text
);
CREATE TABLE ledger.clock (
    epoch bigint NOT NULL,
    skew interval NOT NULL
);
CREATE TABLE ledger.entry_keys (
    key uuid NOT NULL,
    digest bigint NOT NULL,
    at timestamp with time zone NOT NULL
);
CREATE TABLE ledger.gpu_counts (
    cluster text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    gpus jsonb NOT NULL,
    same_as bigint
);
CREATE TABLE ledger.heartbeats (
    cluster text NOT NULL COLLATE pg_catalog."C",
    node_key text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL,
    called text NOT NULL COLLATE pg_catalog."C",
    listed boolean NOT NULL,
    token text NOT NULL,
    digest bytea NOT NULL,
    heard_at timestamp with time zone NOT NULL,
    refused_until timestamp with time zone,
    judged_at timestamp with time zone,
    silent boolean DEFAULT false NOT NULL,
    report uuid,
    "position" bigint
)
WITH (fillfactor='50');
CREATE VIEW ledger.interruptions AS
 SELECT r.cluster,
    first.seq,
    r.opened_at,
    r.ended_at,
    r.job,
    r.job_position,
    j.owner,
    j.account,
    j.pods,
    j.ranks,
    r.nodes,
    why.planned,
    blamed.node,
    COALESCE(own.codes, NULLIF(array_to_string(r.codes, ' + '::text), ''::text),
        CASE first.rule
            WHEN 'agent'::text THEN 'crash'::text
            ELSE NULL::text
        END, first.rule) AS cause
   FROM (ledger.recoveries r
     JOIN ledger.jobs j ON (((j.cluster = r.cluster) AND (j."position" = r.job_position)))),
    LATERAL ( SELECT d.seq,
            ((d.decision)::jsonb ->> 'rule'::text) AS rule
           FROM ledger.decisions d
          WHERE ((d.cluster = r.cluster) AND (d.seq = (((r.steps -> 0) ->> 'seq'::text))::bigint))
         LIMIT 1) first,
    LATERAL ( SELECT ((r.kind = 'stress_test'::text) OR ((first.rule = 'hold'::text) AND (r.codes = '{}'::text[]))) AS planned) why,
    LATERAL ( SELECT
                CASE
                    WHEN ((r.hardware OR (r.kind = 'sub_health'::text)) AND (NOT (EXISTS ( SELECT
                       FROM ledger.incidents i
                      WHERE ((i.cluster = r.cluster) AND ((r.opened_at >= i.began_at) AND (r.opened_at <= COALESCE(i.closed_at, 'infinity'::timestamp with time zone))) AND (i.codes && r.codes) AND (r.nodes[1] = ANY (i.nodes))))))) THEN r.nodes[1]
                    ELSE NULL::text
                END AS node) blamed,
    LATERAL ( SELECT string_agg(listed.code, ' + '::text ORDER BY listed.place) AS codes
           FROM unnest(r.codes) WITH ORDINALITY listed(code, place)
          WHERE ((cardinality(r.nodes) > 1) AND ( SELECT true
                   FROM ledger.faults f
                  WHERE ((f.cluster = r.cluster) AND (f.node_key = lower(blamed.node)) AND (f.code = listed.code) AND (f.opened_at <= COALESCE(r.ended_at, 'infinity'::timestamp with time zone)) AND (COALESCE(f.closed_at, 'infinity'::timestamp with time zone) >= r.opened_at))
                 LIMIT 1))) own
  WHERE ((NOT r.shadow) AND (r.kind = ANY (ARRAY['fault'::text, 'sub_health'::text, 'stress_test'::text])));
CREATE TABLE ledger.listening (
    since timestamp with time zone NOT NULL,
    at timestamp with time zone NOT NULL
);
CREATE VIEW ledger.node_sizes AS
 SELECT s.cluster,
    s.key AS node_key,
    counted.gpus
   FROM ledger.state s,
    LATERAL ( SELECT count(*) AS gpus
           FROM jsonb_each(((s.value)::jsonb -> 'devices'::text)) device(key, value)
          WHERE (NOT (device.value ? 'parent'::text))) counted
  WHERE ((s.kind = 'inventory'::text) AND (counted.gpus > 0));
CREATE VIEW ledger.outage_stretches AS
 SELECT o.cluster,
    o.started_seq,
    o.node_key,
    o.node,
    o.started_at,
    o.ended_at,
    o.holds,
    o.planned,
    s.cause,
    s.times
   FROM ledger.outage_causes o,
    LATERAL ( WITH grounds AS (
                 SELECT true AS is_fault,
                    f."position",
                    f.code AS cause,
                    f.during
                   FROM ledger.fault_spells f
                  WHERE ((f.cluster = o.cluster) AND (f.node_key = o.node_key) AND (f.visible_at < COALESCE(o.ended_at, 'infinity'::timestamp with time zone)) AND (COALESCE(f.closed_at, 'infinity'::timestamp with time zone) > o.started_at))
                UNION ALL
                 SELECT false,
                    quarantines.place,
                    quarantines.cause,
                    quarantines.during
                   FROM UNNEST(o.quarantine_causes, o.quarantine_times) WITH ORDINALITY quarantines(cause, during, place)
                ), turns AS (
                 SELECT grounds.cause,
                    (multirange(((grounds.during * tstzrange(o.started_at, o.ended_at)) * tstzrange(max(COALESCE(upper(grounds.during), 'infinity'::timestamp with time zone)) OVER earlier, 'infinity'::timestamp with time zone))) -
                        CASE
                            WHEN grounds.is_fault THEN '{}'::tstzmultirange
                            ELSE COALESCE(range_agg(grounds.during) FILTER (WHERE grounds.is_fault) OVER (), '{}'::tstzmultirange)
                        END) AS times
                   FROM grounds
                  WHERE (NOT isempty(grounds.during))
                  WINDOW earlier AS (PARTITION BY grounds.is_fault ORDER BY (lower(grounds.during)), grounds."position" ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
                ), stretches AS (
                 SELECT starts.cause,
                    tstzrange(starts.since, lead(starts.since, 1, o.ended_at) OVER (ORDER BY starts.since, starts.is_turn)) AS during
                   FROM ( SELECT o.cause,
                            o.started_at AS since,
                            false AS is_turn
                        UNION ALL
                         SELECT turns.cause,
                            lower(turn.turn) AS lower,
                            true
                           FROM turns,
                            LATERAL unnest(turns.times) turn(turn)) starts
                )
         SELECT stretches.cause,
            range_agg(stretches.during) AS times
           FROM stretches
          WHERE (NOT isempty(stretches.during))
          GROUP BY stretches.cause) s;
CREATE TABLE ledger.sealed_blocks (
    cluster text NOT NULL COLLATE pg_catalog."C",
    until bigint NOT NULL,
    after bigint NOT NULL,
    entries_after bigint,
    entries_digest bytea,
    decisions_digest bytea
);
CREATE TABLE ledger.sealed_state (
    cluster text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE ledger.seals (
    cluster text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    engine integer NOT NULL,
    state_digest bytea NOT NULL
);
CREATE TABLE ledger.state_changes (
    cluster text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    kinds text NOT NULL,
    keys jsonb NOT NULL,
    fired bigint DEFAULT 0 NOT NULL
);
ALTER TABLE ONLY ledger.state_changes ALTER COLUMN keys SET STORAGE EXTERNAL;
CREATE TABLE ledger.token_revision (
    revision uuid NOT NULL
);
CREATE TABLE ledger.tokens (
    name text NOT NULL COLLATE pg_catalog."C",
    digest bytea NOT NULL,
    role text NOT NULL,
    cluster text COLLATE pg_catalog."C",
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    node text,
    job text,
    expires timestamp with time zone
);
CREATE TABLE ledger.workers (
    name text NOT NULL COLLATE pg_catalog."C",
    engine integer NOT NULL,
    seen_at timestamp with time zone NOT NULL
);
COPY ledger.alembic_version (version_num) FROM stdin;
0008
\.
COPY ledger.archived_state (cluster, kind, key, value) FROM stdin;
\.
COPY ledger.archives (cluster, "position", first_at, at, seq, file, policies) FROM stdin;
\.
COPY ledger.backtests (id, number, cluster, created_at, asked_at, first_position, last_position, candidate, worker, leased_until, attempts, done, result, problem) FROM stdin;
\.
COPY ledger.clock (epoch, skew) FROM stdin;
1	00:00:00
\.
COPY ledger.clusters (name, imported, created_at, "position", at, archived, stalled, watched_from, skew) FROM stdin;
default	f	2026-12-30 09:54:10.110672+00	2	2020-01-01 00:00:00.04184+00	0	f	\N	00:00:00
site	f	2026-12-30 09:54:11.560433+00	34	2020-01-01 00:00:12.628681+00	0	f	2020-01-01 00:00:01.564714+00	00:00:00
repairing	f	2026-12-30 09:54:22.759459+00	19	2020-01-01 00:00:13.733871+00	0	f	2020-01-01 00:00:12.707649+00	00:00:00
\.
COPY ledger.decisions (cluster, seq, at, "position", by_timer, shadow, action, node_key, decision) FROM stdin;
site	1	2020-01-01 00:00:02.606992+00	8	f	f	isolate	open	{"id":"site:1","seq":1,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[8],"policy":2,"node":"open","device":"0","node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"]}
site	2	2020-01-01 00:00:02.606992+00	9	f	f	isolate	expiring	{"id":"site:2","seq":2,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[9],"policy":2,"node":"expiring","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"]}
site	3	2020-01-01 00:00:02.606992+00	10	f	f	isolate	repairing	{"id":"site:3","seq":3,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"level","reason":"xid-48 (double-bit ECC error) is RestartNPU","causes":[10],"policy":2,"node":"repairing","device":"0","node_action":"isolate","previous":"release","level":"RestartNPU","codes":["xid-48"]}
site	4	2020-01-01 00:00:02.606992+00	10	f	f	repair	repairing	{"id":"site:4","seq":4,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"repair","rule":"level","reason":"xid-48 (double-bit ECC error) is RestartNPU","causes":[10],"policy":2,"node":"repairing","device":"0","node_action":"isolate","method":"reset","level":"RestartNPU","codes":["xid-48"]}
site	5	2020-01-01 00:00:02.606992+00	11	f	f	isolate	counted	{"id":"site:5","seq":5,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[11],"policy":2,"node":"counted","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"]}
site	6	2020-01-01 00:00:02.606992+00	12	f	f	release	counted	{"id":"site:6","seq":6,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"release","rule":"recover","reason":"xid-54 recovered","causes":[11,12],"policy":2,"node":"counted","device":null,"node_action":"release","previous":"isolate","level":null,"codes":[]}
site	7	2020-01-01 00:00:02.606992+00	13	f	f	isolate	counted	{"id":"site:7","seq":7,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[13],"policy":2,"node":"counted","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"]}
site	8	2020-01-01 00:00:02.606992+00	14	f	f	release	counted	{"id":"site:8","seq":8,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"release","rule":"recover","reason":"xid-54 recovered","causes":[13,14],"policy":2,"node":"counted","device":null,"node_action":"release","previous":"isolate","level":null,"codes":[]}
site	9	2020-01-01 00:00:02.606992+00	15	f	f	isolate	quarantined	{"id":"site:9","seq":9,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[15],"policy":2,"node":"quarantined","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"]}
site	10	2020-01-01 00:00:02.606992+00	16	f	f	release	quarantined	{"id":"site:10","seq":10,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"release","rule":"recover","reason":"xid-54 recovered","causes":[15,16],"policy":2,"node":"quarantined","device":null,"node_action":"release","previous":"isolate","level":null,"codes":[]}
site	11	2020-01-01 00:00:02.606992+00	17	f	f	isolate	quarantined	{"id":"site:11","seq":11,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[17],"policy":2,"node":"quarantined","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"]}
site	12	2020-01-01 00:00:02.606992+00	18	f	f	release	quarantined	{"id":"site:12","seq":12,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"release","rule":"recover","reason":"xid-54 recovered","causes":[17,18],"policy":2,"node":"quarantined","device":null,"node_action":"release","previous":"isolate","level":null,"codes":[]}
site	13	2020-01-01 00:00:02.606992+00	19	f	f	isolate	quarantined	{"id":"site:13","seq":13,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"for-good","reason":"xid-54 opened 3 times within 36000d","causes":[15,17,19],"policy":2,"node":"quarantined","device":null,"node_action":"isolate","previous":"release","level":"ManuallySeparateNPU","codes":["xid-54"]}
site	14	2020-01-01 00:00:02.606992+00	19	f	f	escalate	quarantined	{"id":"site:14","seq":14,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"escalate","rule":"for-good","reason":"xid-54 opened 3 times within 36000d","causes":[15,17,19],"policy":2,"node":"quarantined","device":null,"node_action":"isolate","level":"ManuallySeparateNPU","codes":["xid-54"]}
site	15	2020-01-01 00:00:02.606992+00	21	f	f	isolate	quarantined-for-a-day	{"id":"site:15","seq":15,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"level","reason":"worn is SeparateNPU","causes":[21],"policy":2,"node":"quarantined-for-a-day","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["worn"]}
site	16	2020-01-01 00:00:02.606992+00	22	f	f	release	quarantined-for-a-day	{"id":"site:16","seq":16,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"release","rule":"recover","reason":"worn recovered","causes":[21,22],"policy":2,"node":"quarantined-for-a-day","device":null,"node_action":"release","previous":"isolate","level":null,"codes":[]}
site	17	2020-01-01 00:00:02.606992+00	23	f	f	isolate	quarantined-for-a-day	{"id":"site:17","seq":17,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"for-a-day","reason":"worn opened 2 times within 60m","causes":[21,23],"policy":2,"node":"quarantined-for-a-day","device":null,"node_action":"isolate","previous":"release","level":"ManuallySeparateNPU","codes":["worn"]}
site	18	2020-01-01 00:00:02.606992+00	25	f	f	cordon	held	{"id":"site:18","seq":18,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"cordon","rule":"hold","reason":"hold 'held': synthetic","causes":[25],"policy":2,"node":"held","device":null,"node_action":"cordon","previous":"release","level":null,"codes":[],"actor":"admin"}
site	19	2020-01-01 00:00:02.606992+00	26	f	f	cordon	held-for-an-hour	{"id":"site:19","seq":19,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"cordon","rule":"hold","reason":"hold 'held-for-an-hour': synthetic","causes":[26],"policy":2,"node":"held-for-an-hour","device":null,"node_action":"cordon","previous":"release","level":null,"codes":[],"actor":"admin"}
site	20	2020-01-01 00:00:02.606992+00	32	f	f	isolate	pod-1	{"id":"site:20","seq":20,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"isolate","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[32],"policy":2,"node":"pod-1","device":"1","node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"]}
site	21	2020-01-01 00:00:02.606992+00	32	f	f	stop_train	\N	{"id":"site:21","seq":21,"cluster":"site","time":"2020-01-01T00:00:02.606992Z","action":"stop_train","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[32],"policy":2,"job":"llm","recovery":1,"ranks":[3],"nodes":["pod-1"],"level":"SeparateNPU","codes":["xid-54"]}
site	22	2020-01-01 00:00:12.606992+00	34	t	f	global_fault	\N	{"id":"site:22","seq":22,"cluster":"site","time":"2020-01-01T00:00:12.606992Z","action":"global_fault","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[32],"policy":2,"job":"llm","recovery":1,"ranks":[3],"nodes":["pod-1"],"level":"SeparateNPU","codes":["xid-54"]}
repairing	16	2020-01-01 00:00:13.723961+00	19	t	f	incident_opened	\N	{"id":"repairing:16","seq":16,"cluster":"repairing","time":"2020-01-01T00:00:13.723961Z","action":"incident_opened","rule":"incidents","reason":"xid-74 on 3 nodes of leaf=leaf1 at once: look at what they share","causes":[16,17,18],"policy":2,"incident":1,"domain":"leaf=leaf1","codes":["xid-74"],"nodes":["a","b","c"],"jobs":[],"suspects":[]}
repairing	1	2020-01-01 00:00:12.723961+00	10	f	f	isolate	awaits-check	{"id":"repairing:1","seq":1,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"isolate","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[10],"policy":2,"node":"awaits-check","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"]}
repairing	2	2020-01-01 00:00:12.723961+00	11	f	f	cordon	awaits-check	{"id":"repairing:2","seq":2,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"cordon","rule":"checks","reason":"xid-54 recovered; it awaits a check","causes":[10,11],"policy":2,"node":"awaits-check","device":null,"node_action":"cordon","previous":"isolate","level":null,"codes":[]}
repairing	3	2020-01-01 00:00:12.723961+00	11	f	f	verify	awaits-check	{"id":"repairing:3","seq":3,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"verify","rule":"checks","reason":"nothing else keeps it out of service","causes":[11],"policy":2,"node":"awaits-check","node_action":"cordon"}
repairing	4	2020-01-01 00:00:12.723961+00	12	f	f	isolate	escalated	{"id":"repairing:4","seq":4,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"isolate","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[12],"policy":2,"node":"escalated","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"]}
repairing	5	2020-01-01 00:00:12.723961+00	13	f	f	cordon	escalated	{"id":"repairing:5","seq":5,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"cordon","rule":"checks","reason":"xid-54 recovered; it awaits a check","causes":[12,13],"policy":2,"node":"escalated","device":null,"node_action":"cordon","previous":"isolate","level":null,"codes":[]}
repairing	6	2020-01-01 00:00:12.723961+00	13	f	f	verify	escalated	{"id":"repairing:6","seq":6,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"verify","rule":"checks","reason":"nothing else keeps it out of service","causes":[13],"policy":2,"node":"escalated","node_action":"cordon"}
repairing	7	2020-01-01 00:00:12.723961+00	14	f	f	escalate	escalated	{"id":"repairing:7","seq":7,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"escalate","rule":"checks","reason":"the check could not run","causes":[13,14],"policy":2,"node":"escalated","device":null,"node_action":"cordon","level":"PreSeparateNPU","codes":[]}
repairing	8	2020-01-01 00:00:12.723961+00	15	f	f	cordon	in-window	{"id":"repairing:8","seq":8,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"cordon","rule":"window","reason":"window work: synthetic","causes":[15],"policy":2,"node":"in-window","device":null,"node_action":"cordon","previous":"release","level":null,"codes":[],"actor":"admin"}
repairing	9	2020-01-01 00:00:12.723961+00	16	f	f	isolate	a	{"id":"repairing:9","seq":9,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"isolate","rule":"level","reason":"xid-74 (NVLink error) is RestartNPU","causes":[16],"policy":2,"node":"a","device":null,"node_action":"isolate","previous":"release","level":"RestartNPU","codes":["xid-74"]}
repairing	10	2020-01-01 00:00:12.723961+00	16	f	f	repair	a	{"id":"repairing:10","seq":10,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"repair","rule":"level","reason":"xid-74 (NVLink error) is RestartNPU","causes":[16],"policy":2,"node":"a","device":null,"node_action":"isolate","method":"reboot","level":"RestartNPU","codes":["xid-74"]}
repairing	11	2020-01-01 00:00:12.723961+00	17	f	f	isolate	b	{"id":"repairing:11","seq":11,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"isolate","rule":"level","reason":"xid-74 (NVLink error) is RestartNPU","causes":[17],"policy":2,"node":"b","device":null,"node_action":"isolate","previous":"release","level":"RestartNPU","codes":["xid-74"]}
repairing	12	2020-01-01 00:00:12.723961+00	17	f	f	repair	b	{"id":"repairing:12","seq":12,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"repair","rule":"level","reason":"xid-74 (NVLink error) is RestartNPU","causes":[17],"policy":2,"node":"b","device":null,"node_action":"isolate","method":"reboot","level":"RestartNPU","codes":["xid-74"]}
repairing	13	2020-01-01 00:00:12.723961+00	18	f	f	isolate	c	{"id":"repairing:13","seq":13,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"isolate","rule":"level","reason":"xid-74 (NVLink error) is RestartNPU","causes":[18],"policy":2,"node":"c","device":null,"node_action":"isolate","previous":"release","level":"RestartNPU","codes":["xid-74"]}
repairing	14	2020-01-01 00:00:12.723961+00	18	f	f	cancel_repair	a	{"id":"repairing:14","seq":14,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"cancel_repair","rule":"repair","reason":"no fault of its own calls for this reboot now","causes":[16,18],"policy":2,"node":"a","device":null,"node_action":"isolate","method":"reboot","decision":10,"codes":["xid-74"]}
repairing	15	2020-01-01 00:00:12.723961+00	18	f	f	cancel_repair	b	{"id":"repairing:15","seq":15,"cluster":"repairing","time":"2020-01-01T00:00:12.723961Z","action":"cancel_repair","rule":"repair","reason":"no fault of its own calls for this reboot now","causes":[17,18],"policy":2,"node":"b","device":null,"node_action":"isolate","method":"reboot","decision":12,"codes":["xid-74"]}
\.
COPY ledger.entry_keys (key, digest, at) FROM stdin;
6eb47693-a0b4-99c7-37e2-2985b89470e5	7291541741502463787	2020-01-01 00:00:02.606992+00
\.
COPY ledger.faults (cluster, "position", state_key, node_key, node, device, code, level, hardware, opened_at, visible_at, closed_at, closed_by, repeats, hidden_by, counted) FROM stdin;
site	8	open/0/xid-54	open	open	0	xid-54	SeparateNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	\N	\N	0	\N	for-good: 1 of 3 within 36000d
site	9	expiring//xid-54	expiring	expiring	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	\N	\N	0	\N	for-good: 1 of 3 within 36000d
site	10	repairing/0/xid-48	repairing	repairing	0	xid-48	RestartNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	\N	\N	0	\N	\N
site	11	counted//xid-54	counted	counted	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	recover	0	\N	for-good: 1 of 3 within 36000d
site	13	counted//xid-54	counted	counted	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	recover	0	\N	for-good: 2 of 3 within 36000d
site	15	quarantined//xid-54	quarantined	quarantined	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	recover	0	\N	for-good: 1 of 3 within 36000d
site	17	quarantined//xid-54	quarantined	quarantined	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	recover	0	\N	for-good: 2 of 3 within 36000d
site	19	quarantined//xid-54	quarantined	quarantined	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	recover	0	\N	for-good: 3 of 3 within 36000d
site	21	quarantined-for-a-day//worn	quarantined-for-a-day	quarantined-for-a-day	\N	worn	SeparateNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	recover	0	\N	for-a-day: 1 of 2 within 60m
site	23	quarantined-for-a-day//worn	quarantined-for-a-day	quarantined-for-a-day	\N	worn	SeparateNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	recover	0	\N	for-a-day: 2 of 2 within 60m
site	29	silenced//xid-54	silenced	silenced	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:02.606992+00	\N	\N	\N	0	silence	\N
site	30	silenced-for-an-hour//xid-54	silenced-for-an-hour	silenced-for-an-hour	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:02.606992+00	\N	\N	\N	0	silence	\N
site	32	pod-1/1/xid-54	pod-1	pod-1	1	xid-54	SeparateNPU	t	2020-01-01 00:00:02.606992+00	2020-01-01 00:00:02.606992+00	\N	\N	0	\N	\N
repairing	10	awaits-check//xid-54	awaits-check	awaits-check	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:12.723961+00	2020-01-01 00:00:12.723961+00	2020-01-01 00:00:12.723961+00	recover	0	\N	repeat-offender: 1 of 3 within 24h
repairing	12	escalated//xid-54	escalated	escalated	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:12.723961+00	2020-01-01 00:00:12.723961+00	2020-01-01 00:00:12.723961+00	recover	0	\N	repeat-offender: 1 of 3 within 24h
repairing	16	a//xid-74	a	a	\N	xid-74	RestartNPU	t	2020-01-01 00:00:12.723961+00	2020-01-01 00:00:12.723961+00	\N	\N	0	\N	repeat-offender: 1 of 3 within 24h
repairing	17	b//xid-74	b	b	\N	xid-74	RestartNPU	t	2020-01-01 00:00:12.723961+00	2020-01-01 00:00:12.723961+00	\N	\N	0	\N	repeat-offender: 1 of 3 within 24h
repairing	18	c//xid-74	c	c	\N	xid-74	RestartNPU	t	2020-01-01 00:00:12.723961+00	2020-01-01 00:00:12.723961+00	\N	\N	0	\N	\N
\.
COPY ledger.folds (cluster, epoch, "position", at, engine, next_due, decided, last_live, last_shadow, published, pruned, healthy_at, leased_to, leased_until, fold_problem, publish_problem, fired) FROM stdin;
repairing	b9145a03-9708-4465-ae95-eabff4f72dac	19	2020-01-01 00:00:13.733871+00	2	2020-01-01 00:01:12.723961+00	16	16	0	16	0	2020-01-01 00:00:13.678846+00	\N	2026-12-30 09:54:26.807217+00	\N	\N	0
default	280d0e87-eaff-4866-b880-572360a1b827	2	2020-01-01 00:00:00.04184+00	2	\N	0	0	0	0	0	2020-01-01 00:00:13.678846+00	\N	2026-12-30 09:54:15.568878+00	\N	\N	0
site	36bdf39a-bdb9-4634-bd43-8231781c8408	34	2020-01-01 00:00:12.628681+00	2	2020-01-01 00:00:32.606992+00	22	22	0	22	0	2020-01-01 00:00:13.678846+00	\N	2026-12-30 09:54:25.702245+00	\N	\N	0
\.
COPY ledger.gpu_counts (cluster, seq, at, gpus, same_as) FROM stdin;
site	1	2020-01-01 00:00:02.606992+00	{"open": 1}	\N
site	20	2020-01-01 00:00:02.606992+00	{"pod-1": 2}	\N
site	21	2020-01-01 00:00:02.606992+00	{"pod-0": 2, "pod-1": 2}	\N
\.
COPY ledger.heartbeats (cluster, node_key, node, called, listed, token, digest, heard_at, refused_until, judged_at, silent, report, "position") FROM stdin;
\.
COPY ledger.incidents (cluster, incident, domain, shadow, began_at, opened_at, closed_at, codes, nodes, jobs, suspects) FROM stdin;
repairing	1	leaf=leaf1	f	2020-01-01 00:00:12.723961+00	2020-01-01 00:00:13.723961+00	\N	{xid-74}	{a,b,c}	{}	{}
\.
COPY ledger.jobs (cluster, "position", job, started_at, ended_at, state, health, pods, ranks, faulty_ranks, faulty_nodes, recoveries, owner, account, name) FROM stdin;
site	31	llm	2020-01-01 00:00:02.606992+00	\N	recovering	UnHealthy	2	4	{3}	{pod-1}	1	\N	\N	\N
\.
COPY ledger.listening (since, at) FROM stdin;
2020-01-01 00:00:02.448406+00	2020-01-01 00:00:13.491786+00
\.
COPY ledger.log (cluster, "position", at, type, entry, checksum, sent_by) FROM stdin;
default	1	2020-01-01 00:00:00.04184+00	engine	{"type":"engine","version":2,"cluster":"default"}	-5662911045562773206	\N
default	2	2020-01-01 00:00:00.04184+00	policy	{"type":"policy","policy":{},"defaults":{"unknown_level":"SubHealthFault","shadow":false,"max_open_faults":256,"after_job":"5m","silent_nodes":{"within":"5m"},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"self_heal":"60s","incidents":{"nodes":3,"share":0.25,"within":"60s","gather":"30s","join_within":"10m"},"software_window":"30s","frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}],"device_blame":{"jobs":3,"within":"24h","wait":"30s","again_within":"30d"},"probation":"0s","guard":{"max_share":0.1},"guard_exchange":true,"repair_timeout":null,"ladder":{"repairs":2,"within":"3d"},"checks":{"timeout":"60m","repair_timeout":"30m","close_within":"10m","overdue_after":"1h","drain_within":"1d","suspect_after":10},"await_apply":false,"crash_refill":"6h","codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-8":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"xid-11":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-25":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-80":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-39":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-40":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-41":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-70":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-71":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-72":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-75":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-76":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-77":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-85":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-126":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-127":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-128":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-129":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-130":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-131":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-132":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-133":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-134":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-135":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-60":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video processor error"},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-83":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-84":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-88":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-89":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-96":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-97":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-98":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics class error"},"xid-82":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-99":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-100":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-101":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-102":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-103":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-104":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-105":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-86":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-139":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-14":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-106":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-107":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-37":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-38":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-43":{"level":"NotHandleFault","ttl":"180s","description":"channel stopped"},"xid-44":{"level":"NotHandleFault","ttl":"180s","description":"fault in a context switch"},"xid-45":{"level":"NotHandleFault","ttl":"180s","description":"clean-up after another error"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-66":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-67":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-92":{"level":"NotHandleFault","ttl":"180s","description":"many single-bit ECC errors"},"xid-93":{"level":"NotHandleFault","ttl":"180s","description":"InfoROM wear limit"},"xid-108":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-137":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-121":{"level":"NotHandleFault","ttl":"180s","description":"corrected C2C error"},"xid-141":{"level":"NotHandleFault","ttl":"180s","description":"CUDA fast path error"},"xid-152":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-153":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-157":{"level":"NotHandleFault","ttl":"180s","description":"resource retirement failed"},"xid-160":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retired"},"xid-161":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retirement failed"},"xid-162":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-163":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-164":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-78":{"level":"SubHealthFault","ttl":"1h","description":"vGPU did not start"},"xid-142":{"level":"SubHealthFault","ttl":"1h","description":"video encoder error"},"xid-165":{"level":"SubHealthFault","ttl":"1h","description":"power smoothing worn out"},"xid-166":{"level":"SubHealthFault","ttl":"1h","description":"NVLink traffic before encryption"},"xid-176":{"level":"SubHealthFault","ttl":"1h","description":"many corrected PCIe errors"},"xid-46":{"level":"RestartNPU","description":"GPU timeout"},"xid-158":{"level":"RestartNPU","description":"GPU timeout"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU","description":"micro-controller halt"},"xid-169":{"level":"RestartNPU","description":"micro-controller halt"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-149":{"level":"RestartNPU","description":"NVLink error"},"xid-150":{"level":"RestartNPU","description":"NVLink error"},"xid-155":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU","description":"security fault"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-175":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU","description":"NVLink training failed"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU","description":"initialisation error"},"xid-156":{"level":"RestartNPU","description":"resource retired"},"xid-167":{"level":"RestartNPU","description":"fatal PCIe timeout"},"xid-168":{"level":"RestartNPU","description":"error in protected memory"},"xid-170":{"level":"RestartNPU","description":"secure NVLink error"},"xid-171":{"level":"RestartNPU","description":"uncorrectable DRAM error"},"xid-172":{"level":"RestartNPU","description":"uncorrectable SRAM error"},"xid-173":{"level":"RestartNPU","description":"C2C link failure"},"xid-182":{"level":"RestartNPU","description":"PCIe reset failed"},"xid-174":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","replace":true,"description":"row remap failed"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot","description":"key rotation failed"},"xid-154":{"level":"FreeRestartNPU"},"xid-159":{"level":"FreeRestartNPU","description":"C2C protocol error"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"},"xid-144":{"level":"SubHealthFault","description":"NVLink error"},"xid-145":{"level":"SubHealthFault","description":"NVLink error"},"xid-146":{"level":"SubHealthFault","description":"NVLink error"},"xid-147":{"level":"NotHandleFault","description":"NVLink error"},"xid-148":{"level":"NotHandleFault","description":"NVLink error"},"sxid-10003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch unhandled interrupt"},"sxid-10006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch thermal shutdown"},"sxid-10007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch I/O failure"},"sxid-10008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-10009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-11001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11018":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11019":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-12001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12022":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12024":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12025":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12026":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12027":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12030":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12031":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12032":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-14017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch tag store error"},"sxid-15001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-19047":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19048":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19054":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19056":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19058":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19060":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19061":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19063":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19064":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19066":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19067":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19069":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19070":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-20034":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link fault"},"sxid-22003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-23001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23014":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23015":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23016":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-24004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-25010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link training failed"},"sxid-26001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-19084":{"level":"FreeRestartNPU","repair":"reboot","description":"NVSwitch link heartbeat lost"},"sxid-10004":{"level":"SubHealthFault","description":"NVSwitch too hot"},"sxid-10001":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10002":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10005":{"level":"NotHandleFault","description":"NVSwitch has cooled"},"sxid-11004":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-12028":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-11012":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11022":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15008":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15011":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-19049":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19055":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19057":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19059":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19062":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19065":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19068":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19071":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-24001":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24002":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24003":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-20001":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20009":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20012":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-22013":{"level":"NotHandleFault","description":"NVSwitch link request timed out"},"amdgpu-uncorrectable":{"level":"RestartNPU","description":"uncorrectable GPU error"},"nvidia-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-reset-failed":{"level":"RestartNPU","repair":"reboot","description":"the driver could not reset the GPU"},"amdgpu-lost":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"neuron-error":{"level":"RestartNPU","repair":"reboot","description":"Neuron hardware error"},"mlx5-failed":{"level":"RestartNPU","repair":"reboot","description":"a NIC's firmware or hardware failed"},"pcie-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal PCIe error"},"pcie-recovery-failed":{"level":"RestartNPU","repair":"reboot","description":"a PCIe device did not recover"},"hardware-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal hardware error"},"nvidia-links-lost":{"level":"FreeRestartNPU","repair":"reboot","description":"the driver cannot query its NVLinks"},"mlx5-unresponsive":{"level":"FreeRestartNPU","repair":"reboot","description":"a NIC did not start, or did not answer a command"},"machine-check":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrected machine check"},"memory-uncorrectable":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrectable error in host memory"},"nvme-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"an NVMe drive is gone"},"raid-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a RAID array failed"},"filesystem-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a filesystem shut down or went read-only"},"amdgpu-bad-pages":{"level":"SeparateNPU","replace":true,"description":"too many retired memory pages"},"amdgpu-page-fault":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"amdgpu-timeout":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"amdgpu-reset":{"level":"SubHealthFault","ttl":"1h","description":"the driver reset the GPU"},"amdgpu-worn":{"level":"SubHealthFault","ttl":"1h","description":"near the limit of retired memory pages"},"mlx5-warning":{"level":"SubHealthFault","ttl":"1h","description":"a NIC or its cable is too hot or faulty"},"pcie-nonfatal":{"level":"SubHealthFault","ttl":"1h","description":"uncorrected PCIe error"},"hardware-recoverable":{"level":"SubHealthFault","ttl":"1h","description":"recoverable hardware error"},"hardware-last-boot":{"level":"SubHealthFault","ttl":"1h","description":"a hardware error ended the last boot"},"nvme-timeout":{"level":"SubHealthFault","ttl":"1h","description":"an NVMe controller was reset"},"disk-error":{"level":"SubHealthFault","ttl":"1h","description":"disk I/O error"},"raid-degraded":{"level":"SubHealthFault","ttl":"1h","description":"a RAID array lost a disk"},"filesystem-error":{"level":"SubHealthFault","ttl":"1h","description":"filesystem error"},"amdgpu-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected GPU error"},"mlx5-notice":{"level":"NotHandleFault","ttl":"180s","description":"NIC notice"},"pcie-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected PCIe error"},"pcie-link-down":{"level":"NotHandleFault","ttl":"180s","description":"a PCIe slot lost its link"},"hardware-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected hardware error"},"memory-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected error in host memory"},"cpu-throttled":{"level":"NotHandleFault","ttl":"180s","description":"a CPU is too hot"},"nic-timeout":{"level":"NotHandleFault","ttl":"180s","description":"a NIC's queue timed out"},"nvme-slow":{"level":"NotHandleFault","ttl":"180s","description":"an NVMe command timed out"},"nfs-timeout":{"level":"NotHandleFault","ttl":"180s","description":"an NFS server does not answer"},"kernel-lockup":{"level":"NotHandleFault","ttl":"180s","description":"a CPU or a task is stuck"},"kernel-oops":{"level":"NotHandleFault","ttl":"180s","description":"kernel bug"},"oom-kill":{"level":"NotHandleFault","ttl":"180s","description":"a process was killed for memory"},"node-silent":{"level":"PreSeparateNPU","monitor":true,"description":"its agent sends no heartbeat"},"DCGM_CONNECTIVITY_ERROR":{"monitor":true},"DCGM_PROBE_HANG":{"monitor":true}}}}	7556535623742832380	\N
site	1	2020-01-01 00:00:01.492167+00	engine	{"type":"engine","version":2,"cluster":"site"}	4542411403763401839	\N
site	2	2020-01-01 00:00:01.492167+00	policy	{"type":"policy","policy":{},"defaults":{"unknown_level":"SubHealthFault","shadow":false,"max_open_faults":256,"after_job":"5m","silent_nodes":{"within":"5m"},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"self_heal":"60s","incidents":{"nodes":3,"share":0.25,"within":"60s","gather":"30s","join_within":"10m"},"software_window":"30s","frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}],"device_blame":{"jobs":3,"within":"24h","wait":"30s","again_within":"30d"},"probation":"0s","guard":{"max_share":0.1},"guard_exchange":true,"repair_timeout":null,"ladder":{"repairs":2,"within":"3d"},"checks":{"timeout":"60m","repair_timeout":"30m","close_within":"10m","overdue_after":"1h","drain_within":"1d","suspect_after":10},"await_apply":false,"crash_refill":"6h","codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-8":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"xid-11":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-25":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-80":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-39":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-40":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-41":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-70":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-71":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-72":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-75":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-76":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-77":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-85":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-126":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-127":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-128":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-129":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-130":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-131":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-132":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-133":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-134":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-135":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-60":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video processor error"},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-83":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-84":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-88":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-89":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-96":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-97":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-98":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics class error"},"xid-82":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-99":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-100":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-101":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-102":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-103":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-104":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-105":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-86":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-139":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-14":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-106":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-107":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-37":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-38":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-43":{"level":"NotHandleFault","ttl":"180s","description":"channel stopped"},"xid-44":{"level":"NotHandleFault","ttl":"180s","description":"fault in a context switch"},"xid-45":{"level":"NotHandleFault","ttl":"180s","description":"clean-up after another error"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-66":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-67":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-92":{"level":"NotHandleFault","ttl":"180s","description":"many single-bit ECC errors"},"xid-93":{"level":"NotHandleFault","ttl":"180s","description":"InfoROM wear limit"},"xid-108":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-137":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-121":{"level":"NotHandleFault","ttl":"180s","description":"corrected C2C error"},"xid-141":{"level":"NotHandleFault","ttl":"180s","description":"CUDA fast path error"},"xid-152":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-153":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-157":{"level":"NotHandleFault","ttl":"180s","description":"resource retirement failed"},"xid-160":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retired"},"xid-161":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retirement failed"},"xid-162":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-163":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-164":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-78":{"level":"SubHealthFault","ttl":"1h","description":"vGPU did not start"},"xid-142":{"level":"SubHealthFault","ttl":"1h","description":"video encoder error"},"xid-165":{"level":"SubHealthFault","ttl":"1h","description":"power smoothing worn out"},"xid-166":{"level":"SubHealthFault","ttl":"1h","description":"NVLink traffic before encryption"},"xid-176":{"level":"SubHealthFault","ttl":"1h","description":"many corrected PCIe errors"},"xid-46":{"level":"RestartNPU","description":"GPU timeout"},"xid-158":{"level":"RestartNPU","description":"GPU timeout"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU","description":"micro-controller halt"},"xid-169":{"level":"RestartNPU","description":"micro-controller halt"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-149":{"level":"RestartNPU","description":"NVLink error"},"xid-150":{"level":"RestartNPU","description":"NVLink error"},"xid-155":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU","description":"security fault"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-175":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU","description":"NVLink training failed"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU","description":"initialisation error"},"xid-156":{"level":"RestartNPU","description":"resource retired"},"xid-167":{"level":"RestartNPU","description":"fatal PCIe timeout"},"xid-168":{"level":"RestartNPU","description":"error in protected memory"},"xid-170":{"level":"RestartNPU","description":"secure NVLink error"},"xid-171":{"level":"RestartNPU","description":"uncorrectable DRAM error"},"xid-172":{"level":"RestartNPU","description":"uncorrectable SRAM error"},"xid-173":{"level":"RestartNPU","description":"C2C link failure"},"xid-182":{"level":"RestartNPU","description":"PCIe reset failed"},"xid-174":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","replace":true,"description":"row remap failed"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot","description":"key rotation failed"},"xid-154":{"level":"FreeRestartNPU"},"xid-159":{"level":"FreeRestartNPU","description":"C2C protocol error"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"},"xid-144":{"level":"SubHealthFault","description":"NVLink error"},"xid-145":{"level":"SubHealthFault","description":"NVLink error"},"xid-146":{"level":"SubHealthFault","description":"NVLink error"},"xid-147":{"level":"NotHandleFault","description":"NVLink error"},"xid-148":{"level":"NotHandleFault","description":"NVLink error"},"sxid-10003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch unhandled interrupt"},"sxid-10006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch thermal shutdown"},"sxid-10007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch I/O failure"},"sxid-10008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-10009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-11001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11018":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11019":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-12001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12022":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12024":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12025":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12026":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12027":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12030":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12031":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12032":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-14017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch tag store error"},"sxid-15001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-19047":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19048":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19054":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19056":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19058":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19060":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19061":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19063":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19064":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19066":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19067":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19069":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19070":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-20034":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link fault"},"sxid-22003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-23001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23014":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23015":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23016":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-24004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-25010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link training failed"},"sxid-26001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-19084":{"level":"FreeRestartNPU","repair":"reboot","description":"NVSwitch link heartbeat lost"},"sxid-10004":{"level":"SubHealthFault","description":"NVSwitch too hot"},"sxid-10001":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10002":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10005":{"level":"NotHandleFault","description":"NVSwitch has cooled"},"sxid-11004":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-12028":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-11012":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11022":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15008":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15011":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-19049":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19055":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19057":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19059":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19062":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19065":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19068":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19071":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-24001":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24002":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24003":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-20001":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20009":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20012":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-22013":{"level":"NotHandleFault","description":"NVSwitch link request timed out"},"amdgpu-uncorrectable":{"level":"RestartNPU","description":"uncorrectable GPU error"},"nvidia-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-reset-failed":{"level":"RestartNPU","repair":"reboot","description":"the driver could not reset the GPU"},"amdgpu-lost":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"neuron-error":{"level":"RestartNPU","repair":"reboot","description":"Neuron hardware error"},"mlx5-failed":{"level":"RestartNPU","repair":"reboot","description":"a NIC's firmware or hardware failed"},"pcie-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal PCIe error"},"pcie-recovery-failed":{"level":"RestartNPU","repair":"reboot","description":"a PCIe device did not recover"},"hardware-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal hardware error"},"nvidia-links-lost":{"level":"FreeRestartNPU","repair":"reboot","description":"the driver cannot query its NVLinks"},"mlx5-unresponsive":{"level":"FreeRestartNPU","repair":"reboot","description":"a NIC did not start, or did not answer a command"},"machine-check":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrected machine check"},"memory-uncorrectable":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrectable error in host memory"},"nvme-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"an NVMe drive is gone"},"raid-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a RAID array failed"},"filesystem-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a filesystem shut down or went read-only"},"amdgpu-bad-pages":{"level":"SeparateNPU","replace":true,"description":"too many retired memory pages"},"amdgpu-page-fault":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"amdgpu-timeout":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"amdgpu-reset":{"level":"SubHealthFault","ttl":"1h","description":"the driver reset the GPU"},"amdgpu-worn":{"level":"SubHealthFault","ttl":"1h","description":"near the limit of retired memory pages"},"mlx5-warning":{"level":"SubHealthFault","ttl":"1h","description":"a NIC or its cable is too hot or faulty"},"pcie-nonfatal":{"level":"SubHealthFault","ttl":"1h","description":"uncorrected PCIe error"},"hardware-recoverable":{"level":"SubHealthFault","ttl":"1h","description":"recoverable hardware error"},"hardware-last-boot":{"level":"SubHealthFault","ttl":"1h","description":"a hardware error ended the last boot"},"nvme-timeout":{"level":"SubHealthFault","ttl":"1h","description":"an NVMe controller was reset"},"disk-error":{"level":"SubHealthFault","ttl":"1h","description":"disk I/O error"},"raid-degraded":{"level":"SubHealthFault","ttl":"1h","description":"a RAID array lost a disk"},"filesystem-error":{"level":"SubHealthFault","ttl":"1h","description":"filesystem error"},"amdgpu-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected GPU error"},"mlx5-notice":{"level":"NotHandleFault","ttl":"180s","description":"NIC notice"},"pcie-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected PCIe error"},"pcie-link-down":{"level":"NotHandleFault","ttl":"180s","description":"a PCIe slot lost its link"},"hardware-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected hardware error"},"memory-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected error in host memory"},"cpu-throttled":{"level":"NotHandleFault","ttl":"180s","description":"a CPU is too hot"},"nic-timeout":{"level":"NotHandleFault","ttl":"180s","description":"a NIC's queue timed out"},"nvme-slow":{"level":"NotHandleFault","ttl":"180s","description":"an NVMe command timed out"},"nfs-timeout":{"level":"NotHandleFault","ttl":"180s","description":"an NFS server does not answer"},"kernel-lockup":{"level":"NotHandleFault","ttl":"180s","description":"a CPU or a task is stuck"},"kernel-oops":{"level":"NotHandleFault","ttl":"180s","description":"kernel bug"},"oom-kill":{"level":"NotHandleFault","ttl":"180s","description":"a process was killed for memory"},"node-silent":{"level":"PreSeparateNPU","monitor":true,"description":"its agent sends no heartbeat"},"DCGM_CONNECTIVITY_ERROR":{"monitor":true},"DCGM_PROBE_HANG":{"monitor":true}}}}	-9222427639964829978	\N
site	3	2020-01-01 00:00:01.564714+00	policy	{"type":"policy","policy":{"guard":null,"repair_timeout":"1h","frequency":[{"name":"for-good","codes":["xid-54"],"times":3,"within":"36000d","release_after":null},{"name":"for-a-day","codes":["worn"],"times":2,"within":"1h","release_after":"24h"}],"codes":{"worn":"SeparateNPU"}},"defaults":{"unknown_level":"SubHealthFault","shadow":false,"max_open_faults":256,"after_job":"5m","silent_nodes":{"within":"5m"},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"self_heal":"60s","incidents":{"nodes":3,"share":0.25,"within":"60s","gather":"30s","join_within":"10m"},"software_window":"30s","frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}],"device_blame":{"jobs":3,"within":"24h","wait":"30s","again_within":"30d"},"probation":"0s","guard":{"max_share":0.1},"guard_exchange":true,"repair_timeout":null,"ladder":{"repairs":2,"within":"3d"},"checks":{"timeout":"60m","repair_timeout":"30m","close_within":"10m","overdue_after":"1h","drain_within":"1d","suspect_after":10},"await_apply":false,"crash_refill":"6h","codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-8":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"xid-11":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-25":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-80":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-39":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-40":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-41":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-70":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-71":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-72":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-75":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-76":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-77":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-85":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-126":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-127":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-128":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-129":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-130":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-131":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-132":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-133":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-134":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-135":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-60":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video processor error"},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-83":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-84":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-88":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-89":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-96":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-97":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-98":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics class error"},"xid-82":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-99":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-100":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-101":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-102":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-103":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-104":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-105":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-86":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-139":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-14":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-106":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-107":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-37":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-38":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-43":{"level":"NotHandleFault","ttl":"180s","description":"channel stopped"},"xid-44":{"level":"NotHandleFault","ttl":"180s","description":"fault in a context switch"},"xid-45":{"level":"NotHandleFault","ttl":"180s","description":"clean-up after another error"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-66":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-67":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-92":{"level":"NotHandleFault","ttl":"180s","description":"many single-bit ECC errors"},"xid-93":{"level":"NotHandleFault","ttl":"180s","description":"InfoROM wear limit"},"xid-108":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-137":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-121":{"level":"NotHandleFault","ttl":"180s","description":"corrected C2C error"},"xid-141":{"level":"NotHandleFault","ttl":"180s","description":"CUDA fast path error"},"xid-152":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-153":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-157":{"level":"NotHandleFault","ttl":"180s","description":"resource retirement failed"},"xid-160":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retired"},"xid-161":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retirement failed"},"xid-162":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-163":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-164":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-78":{"level":"SubHealthFault","ttl":"1h","description":"vGPU did not start"},"xid-142":{"level":"SubHealthFault","ttl":"1h","description":"video encoder error"},"xid-165":{"level":"SubHealthFault","ttl":"1h","description":"power smoothing worn out"},"xid-166":{"level":"SubHealthFault","ttl":"1h","description":"NVLink traffic before encryption"},"xid-176":{"level":"SubHealthFault","ttl":"1h","description":"many corrected PCIe errors"},"xid-46":{"level":"RestartNPU","description":"GPU timeout"},"xid-158":{"level":"RestartNPU","description":"GPU timeout"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU","description":"micro-controller halt"},"xid-169":{"level":"RestartNPU","description":"micro-controller halt"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-149":{"level":"RestartNPU","description":"NVLink error"},"xid-150":{"level":"RestartNPU","description":"NVLink error"},"xid-155":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU","description":"security fault"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-175":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU","description":"NVLink training failed"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU","description":"initialisation error"},"xid-156":{"level":"RestartNPU","description":"resource retired"},"xid-167":{"level":"RestartNPU","description":"fatal PCIe timeout"},"xid-168":{"level":"RestartNPU","description":"error in protected memory"},"xid-170":{"level":"RestartNPU","description":"secure NVLink error"},"xid-171":{"level":"RestartNPU","description":"uncorrectable DRAM error"},"xid-172":{"level":"RestartNPU","description":"uncorrectable SRAM error"},"xid-173":{"level":"RestartNPU","description":"C2C link failure"},"xid-182":{"level":"RestartNPU","description":"PCIe reset failed"},"xid-174":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","replace":true,"description":"row remap failed"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot","description":"key rotation failed"},"xid-154":{"level":"FreeRestartNPU"},"xid-159":{"level":"FreeRestartNPU","description":"C2C protocol error"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"},"xid-144":{"level":"SubHealthFault","description":"NVLink error"},"xid-145":{"level":"SubHealthFault","description":"NVLink error"},"xid-146":{"level":"SubHealthFault","description":"NVLink error"},"xid-147":{"level":"NotHandleFault","description":"NVLink error"},"xid-148":{"level":"NotHandleFault","description":"NVLink error"},"sxid-10003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch unhandled interrupt"},"sxid-10006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch thermal shutdown"},"sxid-10007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch I/O failure"},"sxid-10008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-10009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-11001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11018":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11019":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-12001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12022":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12024":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12025":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12026":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12027":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12030":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12031":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12032":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-14017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch tag store error"},"sxid-15001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-19047":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19048":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19054":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19056":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19058":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19060":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19061":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19063":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19064":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19066":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19067":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19069":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19070":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-20034":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link fault"},"sxid-22003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-23001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23014":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23015":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23016":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-24004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-25010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link training failed"},"sxid-26001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-19084":{"level":"FreeRestartNPU","repair":"reboot","description":"NVSwitch link heartbeat lost"},"sxid-10004":{"level":"SubHealthFault","description":"NVSwitch too hot"},"sxid-10001":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10002":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10005":{"level":"NotHandleFault","description":"NVSwitch has cooled"},"sxid-11004":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-12028":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-11012":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11022":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15008":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15011":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-19049":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19055":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19057":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19059":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19062":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19065":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19068":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19071":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-24001":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24002":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24003":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-20001":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20009":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20012":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-22013":{"level":"NotHandleFault","description":"NVSwitch link request timed out"},"amdgpu-uncorrectable":{"level":"RestartNPU","description":"uncorrectable GPU error"},"nvidia-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-reset-failed":{"level":"RestartNPU","repair":"reboot","description":"the driver could not reset the GPU"},"amdgpu-lost":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"neuron-error":{"level":"RestartNPU","repair":"reboot","description":"Neuron hardware error"},"mlx5-failed":{"level":"RestartNPU","repair":"reboot","description":"a NIC's firmware or hardware failed"},"pcie-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal PCIe error"},"pcie-recovery-failed":{"level":"RestartNPU","repair":"reboot","description":"a PCIe device did not recover"},"hardware-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal hardware error"},"nvidia-links-lost":{"level":"FreeRestartNPU","repair":"reboot","description":"the driver cannot query its NVLinks"},"mlx5-unresponsive":{"level":"FreeRestartNPU","repair":"reboot","description":"a NIC did not start, or did not answer a command"},"machine-check":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrected machine check"},"memory-uncorrectable":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrectable error in host memory"},"nvme-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"an NVMe drive is gone"},"raid-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a RAID array failed"},"filesystem-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a filesystem shut down or went read-only"},"amdgpu-bad-pages":{"level":"SeparateNPU","replace":true,"description":"too many retired memory pages"},"amdgpu-page-fault":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"amdgpu-timeout":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"amdgpu-reset":{"level":"SubHealthFault","ttl":"1h","description":"the driver reset the GPU"},"amdgpu-worn":{"level":"SubHealthFault","ttl":"1h","description":"near the limit of retired memory pages"},"mlx5-warning":{"level":"SubHealthFault","ttl":"1h","description":"a NIC or its cable is too hot or faulty"},"pcie-nonfatal":{"level":"SubHealthFault","ttl":"1h","description":"uncorrected PCIe error"},"hardware-recoverable":{"level":"SubHealthFault","ttl":"1h","description":"recoverable hardware error"},"hardware-last-boot":{"level":"SubHealthFault","ttl":"1h","description":"a hardware error ended the last boot"},"nvme-timeout":{"level":"SubHealthFault","ttl":"1h","description":"an NVMe controller was reset"},"disk-error":{"level":"SubHealthFault","ttl":"1h","description":"disk I/O error"},"raid-degraded":{"level":"SubHealthFault","ttl":"1h","description":"a RAID array lost a disk"},"filesystem-error":{"level":"SubHealthFault","ttl":"1h","description":"filesystem error"},"amdgpu-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected GPU error"},"mlx5-notice":{"level":"NotHandleFault","ttl":"180s","description":"NIC notice"},"pcie-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected PCIe error"},"pcie-link-down":{"level":"NotHandleFault","ttl":"180s","description":"a PCIe slot lost its link"},"hardware-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected hardware error"},"memory-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected error in host memory"},"cpu-throttled":{"level":"NotHandleFault","ttl":"180s","description":"a CPU is too hot"},"nic-timeout":{"level":"NotHandleFault","ttl":"180s","description":"a NIC's queue timed out"},"nvme-slow":{"level":"NotHandleFault","ttl":"180s","description":"an NVMe command timed out"},"nfs-timeout":{"level":"NotHandleFault","ttl":"180s","description":"an NFS server does not answer"},"kernel-lockup":{"level":"NotHandleFault","ttl":"180s","description":"a CPU or a task is stuck"},"kernel-oops":{"level":"NotHandleFault","ttl":"180s","description":"kernel bug"},"oom-kill":{"level":"NotHandleFault","ttl":"180s","description":"a process was killed for memory"},"node-silent":{"level":"PreSeparateNPU","monitor":true,"description":"its agent sends no heartbeat"},"DCGM_CONNECTIVITY_ERROR":{"monitor":true},"DCGM_PROBE_HANG":{"monitor":true}}},"actor":"admin","reason":"test"}	2398679655004788186	admin
site	4	2020-01-01 00:00:02.606992+00	node	{"type":"node","node":"pod-0","devices":[{"id":"0"},{"id":"1"}],"rack":"r1"}	-5023064429300555924	admin
site	5	2020-01-01 00:00:02.606992+00	node	{"type":"node","node":"pod-1","devices":[{"id":"0"},{"id":"1"}],"rack":"r1"}	-6729039266158394439	admin
site	6	2020-01-01 00:00:02.606992+00	node	{"type":"node","node":"spare","devices":[{"id":"0"},{"id":"1"}],"rack":"r1"}	-4406377839845489411	admin
site	7	2020-01-01 00:00:02.606992+00	node	{"type":"node","node":"open","aliases":["open.example.com"],"devices":[{"id":"0"}]}	-8910768373864244019	admin
site	8	2020-01-01 00:00:02.606992+00	report	{"type":"report","id":"1","source":"synthetic","node":"open","code":"xid-54","device":"0"}	-401633506426927183	admin
site	9	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"expiring","code":"xid-54","ttl":3600.0}	-1636494636451019541	admin
site	10	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"repairing","code":"xid-48","device":"0","assertion":"once"}	407639962100942785	admin
site	11	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"counted","code":"xid-54"}	-1097286358509040288	admin
site	12	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"counted","code":"xid-54","assertion":"recover"}	-8819606947736244226	admin
site	13	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"counted","code":"xid-54"}	-2617046745436128864	admin
site	14	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"counted","code":"xid-54","assertion":"recover"}	-4546552425434194558	admin
site	15	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"quarantined","code":"xid-54"}	-6048459318805215735	admin
site	16	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"quarantined","code":"xid-54","assertion":"recover"}	-7984665108371625555	admin
site	17	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"quarantined","code":"xid-54"}	8974834132228693272	admin
site	18	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"quarantined","code":"xid-54","assertion":"recover"}	5012170072303800231	admin
site	19	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"quarantined","code":"xid-54"}	-6418791504605544683	admin
site	20	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"quarantined","code":"xid-54","assertion":"recover"}	-1582035080562531524	admin
site	21	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"quarantined-for-a-day","code":"worn"}	3324854961994480767	admin
site	22	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"quarantined-for-a-day","code":"worn","assertion":"recover"}	6843139824406285449	admin
site	23	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"quarantined-for-a-day","code":"worn"}	-8468388532950418184	admin
site	24	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"quarantined-for-a-day","code":"worn","assertion":"recover"}	-6499683369780769076	admin
site	25	2020-01-01 00:00:02.606992+00	hold	{"type":"hold","actor":"admin","reason":"synthetic","node":"held","for":3110400000.0,"name":"held"}	1149222016402327798	admin
site	26	2020-01-01 00:00:02.606992+00	hold	{"type":"hold","actor":"admin","reason":"synthetic","node":"held-for-an-hour","for":3600.0,"name":"held-for-an-hour"}	-7827005009564295843	admin
site	27	2020-01-01 00:00:02.606992+00	silence	{"type":"silence","actor":"admin","reason":"synthetic","for":3110400000.0,"node":"silenced","name":"silenced"}	-2411001611041844438	admin
site	28	2020-01-01 00:00:02.606992+00	silence	{"type":"silence","actor":"admin","reason":"synthetic","for":3600.0,"node":"silenced-for-an-hour","name":"silenced-for-an-hour"}	1469225403215802861	admin
site	29	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"silenced","code":"xid-54"}	1477593958524146899	admin
site	30	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"silenced-for-an-hour","code":"xid-54"}	-7366196913607731644	admin
site	31	2020-01-01 00:00:02.606992+00	job	{"type":"job","job":"llm","nodes":[{"node":"pod-0","devices":["0","1"]},{"node":"pod-1","devices":["0","1"]}],"strategies":["recover","dump"],"reschedule":"pod"}	-8341464307717215314	admin
site	32	2020-01-01 00:00:02.606992+00	report	{"type":"report","node":"pod-1","code":"xid-54","device":"1"}	-5591200036983410430	admin
site	33	2020-01-01 00:00:02.606992+00	agent	{"type":"agent","job":"llm","message":"stopped","recovery":1}	-4092258699655923010	admin
site	34	2020-01-01 00:00:12.628681+00	tick	{"type":"tick"}	1914770799300178844	\N
repairing	1	2020-01-01 00:00:12.688418+00	engine	{"type":"engine","version":2,"cluster":"repairing"}	6840675065995956874	\N
repairing	2	2020-01-01 00:00:12.688418+00	policy	{"type":"policy","policy":{},"defaults":{"unknown_level":"SubHealthFault","shadow":false,"max_open_faults":256,"after_job":"5m","silent_nodes":{"within":"5m"},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"self_heal":"60s","incidents":{"nodes":3,"share":0.25,"within":"60s","gather":"30s","join_within":"10m"},"software_window":"30s","frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}],"device_blame":{"jobs":3,"within":"24h","wait":"30s","again_within":"30d"},"probation":"0s","guard":{"max_share":0.1},"guard_exchange":true,"repair_timeout":null,"ladder":{"repairs":2,"within":"3d"},"checks":{"timeout":"60m","repair_timeout":"30m","close_within":"10m","overdue_after":"1h","drain_within":"1d","suspect_after":10},"await_apply":false,"crash_refill":"6h","codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-8":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"xid-11":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-25":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-80":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-39":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-40":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-41":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-70":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-71":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-72":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-75":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-76":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-77":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-85":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-126":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-127":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-128":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-129":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-130":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-131":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-132":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-133":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-134":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-135":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-60":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video processor error"},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-83":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-84":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-88":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-89":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-96":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-97":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-98":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics class error"},"xid-82":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-99":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-100":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-101":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-102":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-103":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-104":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-105":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-86":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-139":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-14":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-106":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-107":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-37":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-38":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-43":{"level":"NotHandleFault","ttl":"180s","description":"channel stopped"},"xid-44":{"level":"NotHandleFault","ttl":"180s","description":"fault in a context switch"},"xid-45":{"level":"NotHandleFault","ttl":"180s","description":"clean-up after another error"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-66":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-67":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-92":{"level":"NotHandleFault","ttl":"180s","description":"many single-bit ECC errors"},"xid-93":{"level":"NotHandleFault","ttl":"180s","description":"InfoROM wear limit"},"xid-108":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-137":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-121":{"level":"NotHandleFault","ttl":"180s","description":"corrected C2C error"},"xid-141":{"level":"NotHandleFault","ttl":"180s","description":"CUDA fast path error"},"xid-152":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-153":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-157":{"level":"NotHandleFault","ttl":"180s","description":"resource retirement failed"},"xid-160":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retired"},"xid-161":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retirement failed"},"xid-162":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-163":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-164":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-78":{"level":"SubHealthFault","ttl":"1h","description":"vGPU did not start"},"xid-142":{"level":"SubHealthFault","ttl":"1h","description":"video encoder error"},"xid-165":{"level":"SubHealthFault","ttl":"1h","description":"power smoothing worn out"},"xid-166":{"level":"SubHealthFault","ttl":"1h","description":"NVLink traffic before encryption"},"xid-176":{"level":"SubHealthFault","ttl":"1h","description":"many corrected PCIe errors"},"xid-46":{"level":"RestartNPU","description":"GPU timeout"},"xid-158":{"level":"RestartNPU","description":"GPU timeout"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU","description":"micro-controller halt"},"xid-169":{"level":"RestartNPU","description":"micro-controller halt"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-149":{"level":"RestartNPU","description":"NVLink error"},"xid-150":{"level":"RestartNPU","description":"NVLink error"},"xid-155":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU","description":"security fault"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-175":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU","description":"NVLink training failed"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU","description":"initialisation error"},"xid-156":{"level":"RestartNPU","description":"resource retired"},"xid-167":{"level":"RestartNPU","description":"fatal PCIe timeout"},"xid-168":{"level":"RestartNPU","description":"error in protected memory"},"xid-170":{"level":"RestartNPU","description":"secure NVLink error"},"xid-171":{"level":"RestartNPU","description":"uncorrectable DRAM error"},"xid-172":{"level":"RestartNPU","description":"uncorrectable SRAM error"},"xid-173":{"level":"RestartNPU","description":"C2C link failure"},"xid-182":{"level":"RestartNPU","description":"PCIe reset failed"},"xid-174":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","replace":true,"description":"row remap failed"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot","description":"key rotation failed"},"xid-154":{"level":"FreeRestartNPU"},"xid-159":{"level":"FreeRestartNPU","description":"C2C protocol error"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"},"xid-144":{"level":"SubHealthFault","description":"NVLink error"},"xid-145":{"level":"SubHealthFault","description":"NVLink error"},"xid-146":{"level":"SubHealthFault","description":"NVLink error"},"xid-147":{"level":"NotHandleFault","description":"NVLink error"},"xid-148":{"level":"NotHandleFault","description":"NVLink error"},"sxid-10003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch unhandled interrupt"},"sxid-10006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch thermal shutdown"},"sxid-10007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch I/O failure"},"sxid-10008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-10009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-11001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11018":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11019":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-12001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12022":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12024":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12025":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12026":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12027":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12030":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12031":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12032":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-14017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch tag store error"},"sxid-15001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-19047":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19048":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19054":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19056":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19058":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19060":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19061":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19063":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19064":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19066":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19067":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19069":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19070":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-20034":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link fault"},"sxid-22003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-23001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23014":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23015":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23016":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-24004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-25010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link training failed"},"sxid-26001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-19084":{"level":"FreeRestartNPU","repair":"reboot","description":"NVSwitch link heartbeat lost"},"sxid-10004":{"level":"SubHealthFault","description":"NVSwitch too hot"},"sxid-10001":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10002":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10005":{"level":"NotHandleFault","description":"NVSwitch has cooled"},"sxid-11004":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-12028":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-11012":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11022":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15008":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15011":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-19049":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19055":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19057":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19059":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19062":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19065":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19068":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19071":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-24001":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24002":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24003":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-20001":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20009":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20012":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-22013":{"level":"NotHandleFault","description":"NVSwitch link request timed out"},"amdgpu-uncorrectable":{"level":"RestartNPU","description":"uncorrectable GPU error"},"nvidia-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-reset-failed":{"level":"RestartNPU","repair":"reboot","description":"the driver could not reset the GPU"},"amdgpu-lost":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"neuron-error":{"level":"RestartNPU","repair":"reboot","description":"Neuron hardware error"},"mlx5-failed":{"level":"RestartNPU","repair":"reboot","description":"a NIC's firmware or hardware failed"},"pcie-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal PCIe error"},"pcie-recovery-failed":{"level":"RestartNPU","repair":"reboot","description":"a PCIe device did not recover"},"hardware-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal hardware error"},"nvidia-links-lost":{"level":"FreeRestartNPU","repair":"reboot","description":"the driver cannot query its NVLinks"},"mlx5-unresponsive":{"level":"FreeRestartNPU","repair":"reboot","description":"a NIC did not start, or did not answer a command"},"machine-check":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrected machine check"},"memory-uncorrectable":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrectable error in host memory"},"nvme-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"an NVMe drive is gone"},"raid-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a RAID array failed"},"filesystem-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a filesystem shut down or went read-only"},"amdgpu-bad-pages":{"level":"SeparateNPU","replace":true,"description":"too many retired memory pages"},"amdgpu-page-fault":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"amdgpu-timeout":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"amdgpu-reset":{"level":"SubHealthFault","ttl":"1h","description":"the driver reset the GPU"},"amdgpu-worn":{"level":"SubHealthFault","ttl":"1h","description":"near the limit of retired memory pages"},"mlx5-warning":{"level":"SubHealthFault","ttl":"1h","description":"a NIC or its cable is too hot or faulty"},"pcie-nonfatal":{"level":"SubHealthFault","ttl":"1h","description":"uncorrected PCIe error"},"hardware-recoverable":{"level":"SubHealthFault","ttl":"1h","description":"recoverable hardware error"},"hardware-last-boot":{"level":"SubHealthFault","ttl":"1h","description":"a hardware error ended the last boot"},"nvme-timeout":{"level":"SubHealthFault","ttl":"1h","description":"an NVMe controller was reset"},"disk-error":{"level":"SubHealthFault","ttl":"1h","description":"disk I/O error"},"raid-degraded":{"level":"SubHealthFault","ttl":"1h","description":"a RAID array lost a disk"},"filesystem-error":{"level":"SubHealthFault","ttl":"1h","description":"filesystem error"},"amdgpu-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected GPU error"},"mlx5-notice":{"level":"NotHandleFault","ttl":"180s","description":"NIC notice"},"pcie-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected PCIe error"},"pcie-link-down":{"level":"NotHandleFault","ttl":"180s","description":"a PCIe slot lost its link"},"hardware-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected hardware error"},"memory-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected error in host memory"},"cpu-throttled":{"level":"NotHandleFault","ttl":"180s","description":"a CPU is too hot"},"nic-timeout":{"level":"NotHandleFault","ttl":"180s","description":"a NIC's queue timed out"},"nvme-slow":{"level":"NotHandleFault","ttl":"180s","description":"an NVMe command timed out"},"nfs-timeout":{"level":"NotHandleFault","ttl":"180s","description":"an NFS server does not answer"},"kernel-lockup":{"level":"NotHandleFault","ttl":"180s","description":"a CPU or a task is stuck"},"kernel-oops":{"level":"NotHandleFault","ttl":"180s","description":"kernel bug"},"oom-kill":{"level":"NotHandleFault","ttl":"180s","description":"a process was killed for memory"},"node-silent":{"level":"PreSeparateNPU","monitor":true,"description":"its agent sends no heartbeat"},"DCGM_CONNECTIVITY_ERROR":{"monitor":true},"DCGM_PROBE_HANG":{"monitor":true}}}}	2623414595725344990	\N
repairing	3	2020-01-01 00:00:12.707649+00	policy	{"type":"policy","policy":{"guard":null,"incidents":{"gather":"1s"}},"defaults":{"unknown_level":"SubHealthFault","shadow":false,"max_open_faults":256,"after_job":"5m","silent_nodes":{"within":"5m"},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"self_heal":"60s","incidents":{"nodes":3,"share":0.25,"within":"60s","gather":"30s","join_within":"10m"},"software_window":"30s","frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}],"device_blame":{"jobs":3,"within":"24h","wait":"30s","again_within":"30d"},"probation":"0s","guard":{"max_share":0.1},"guard_exchange":true,"repair_timeout":null,"ladder":{"repairs":2,"within":"3d"},"checks":{"timeout":"60m","repair_timeout":"30m","close_within":"10m","overdue_after":"1h","drain_within":"1d","suspect_after":10},"await_apply":false,"crash_refill":"6h","codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-8":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"xid-11":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-25":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-80":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-39":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-40":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-41":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-70":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-71":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-72":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-75":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-76":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-77":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-85":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-126":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-127":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-128":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-129":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-130":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-131":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-132":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-133":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-134":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-135":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-60":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video processor error"},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-83":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-84":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-88":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-89":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-96":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-97":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-98":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics class error"},"xid-82":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-99":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-100":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-101":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-102":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-103":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-104":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-105":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-86":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-139":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-14":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-106":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-107":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-37":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-38":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-43":{"level":"NotHandleFault","ttl":"180s","description":"channel stopped"},"xid-44":{"level":"NotHandleFault","ttl":"180s","description":"fault in a context switch"},"xid-45":{"level":"NotHandleFault","ttl":"180s","description":"clean-up after another error"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-66":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-67":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-92":{"level":"NotHandleFault","ttl":"180s","description":"many single-bit ECC errors"},"xid-93":{"level":"NotHandleFault","ttl":"180s","description":"InfoROM wear limit"},"xid-108":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-137":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-121":{"level":"NotHandleFault","ttl":"180s","description":"corrected C2C error"},"xid-141":{"level":"NotHandleFault","ttl":"180s","description":"CUDA fast path error"},"xid-152":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-153":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-157":{"level":"NotHandleFault","ttl":"180s","description":"resource retirement failed"},"xid-160":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retired"},"xid-161":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retirement failed"},"xid-162":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-163":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-164":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-78":{"level":"SubHealthFault","ttl":"1h","description":"vGPU did not start"},"xid-142":{"level":"SubHealthFault","ttl":"1h","description":"video encoder error"},"xid-165":{"level":"SubHealthFault","ttl":"1h","description":"power smoothing worn out"},"xid-166":{"level":"SubHealthFault","ttl":"1h","description":"NVLink traffic before encryption"},"xid-176":{"level":"SubHealthFault","ttl":"1h","description":"many corrected PCIe errors"},"xid-46":{"level":"RestartNPU","description":"GPU timeout"},"xid-158":{"level":"RestartNPU","description":"GPU timeout"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU","description":"micro-controller halt"},"xid-169":{"level":"RestartNPU","description":"micro-controller halt"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-149":{"level":"RestartNPU","description":"NVLink error"},"xid-150":{"level":"RestartNPU","description":"NVLink error"},"xid-155":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU","description":"security fault"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-175":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU","description":"NVLink training failed"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU","description":"initialisation error"},"xid-156":{"level":"RestartNPU","description":"resource retired"},"xid-167":{"level":"RestartNPU","description":"fatal PCIe timeout"},"xid-168":{"level":"RestartNPU","description":"error in protected memory"},"xid-170":{"level":"RestartNPU","description":"secure NVLink error"},"xid-171":{"level":"RestartNPU","description":"uncorrectable DRAM error"},"xid-172":{"level":"RestartNPU","description":"uncorrectable SRAM error"},"xid-173":{"level":"RestartNPU","description":"C2C link failure"},"xid-182":{"level":"RestartNPU","description":"PCIe reset failed"},"xid-174":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","replace":true,"description":"row remap failed"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot","description":"key rotation failed"},"xid-154":{"level":"FreeRestartNPU"},"xid-159":{"level":"FreeRestartNPU","description":"C2C protocol error"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"},"xid-144":{"level":"SubHealthFault","description":"NVLink error"},"xid-145":{"level":"SubHealthFault","description":"NVLink error"},"xid-146":{"level":"SubHealthFault","description":"NVLink error"},"xid-147":{"level":"NotHandleFault","description":"NVLink error"},"xid-148":{"level":"NotHandleFault","description":"NVLink error"},"sxid-10003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch unhandled interrupt"},"sxid-10006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch thermal shutdown"},"sxid-10007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch I/O failure"},"sxid-10008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-10009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-11001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11018":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11019":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-12001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12022":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12024":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12025":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12026":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12027":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12030":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12031":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12032":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-14017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch tag store error"},"sxid-15001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-19047":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19048":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19054":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19056":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19058":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19060":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19061":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19063":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19064":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19066":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19067":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19069":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19070":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-20034":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link fault"},"sxid-22003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-23001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23014":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23015":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23016":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-24004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-25010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link training failed"},"sxid-26001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-19084":{"level":"FreeRestartNPU","repair":"reboot","description":"NVSwitch link heartbeat lost"},"sxid-10004":{"level":"SubHealthFault","description":"NVSwitch too hot"},"sxid-10001":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10002":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10005":{"level":"NotHandleFault","description":"NVSwitch has cooled"},"sxid-11004":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-12028":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-11012":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11022":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15008":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15011":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-19049":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19055":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19057":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19059":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19062":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19065":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19068":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19071":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-24001":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24002":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24003":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-20001":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20009":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20012":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-22013":{"level":"NotHandleFault","description":"NVSwitch link request timed out"},"amdgpu-uncorrectable":{"level":"RestartNPU","description":"uncorrectable GPU error"},"nvidia-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-reset-failed":{"level":"RestartNPU","repair":"reboot","description":"the driver could not reset the GPU"},"amdgpu-lost":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"neuron-error":{"level":"RestartNPU","repair":"reboot","description":"Neuron hardware error"},"mlx5-failed":{"level":"RestartNPU","repair":"reboot","description":"a NIC's firmware or hardware failed"},"pcie-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal PCIe error"},"pcie-recovery-failed":{"level":"RestartNPU","repair":"reboot","description":"a PCIe device did not recover"},"hardware-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal hardware error"},"nvidia-links-lost":{"level":"FreeRestartNPU","repair":"reboot","description":"the driver cannot query its NVLinks"},"mlx5-unresponsive":{"level":"FreeRestartNPU","repair":"reboot","description":"a NIC did not start, or did not answer a command"},"machine-check":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrected machine check"},"memory-uncorrectable":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrectable error in host memory"},"nvme-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"an NVMe drive is gone"},"raid-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a RAID array failed"},"filesystem-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a filesystem shut down or went read-only"},"amdgpu-bad-pages":{"level":"SeparateNPU","replace":true,"description":"too many retired memory pages"},"amdgpu-page-fault":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"amdgpu-timeout":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"amdgpu-reset":{"level":"SubHealthFault","ttl":"1h","description":"the driver reset the GPU"},"amdgpu-worn":{"level":"SubHealthFault","ttl":"1h","description":"near the limit of retired memory pages"},"mlx5-warning":{"level":"SubHealthFault","ttl":"1h","description":"a NIC or its cable is too hot or faulty"},"pcie-nonfatal":{"level":"SubHealthFault","ttl":"1h","description":"uncorrected PCIe error"},"hardware-recoverable":{"level":"SubHealthFault","ttl":"1h","description":"recoverable hardware error"},"hardware-last-boot":{"level":"SubHealthFault","ttl":"1h","description":"a hardware error ended the last boot"},"nvme-timeout":{"level":"SubHealthFault","ttl":"1h","description":"an NVMe controller was reset"},"disk-error":{"level":"SubHealthFault","ttl":"1h","description":"disk I/O error"},"raid-degraded":{"level":"SubHealthFault","ttl":"1h","description":"a RAID array lost a disk"},"filesystem-error":{"level":"SubHealthFault","ttl":"1h","description":"filesystem error"},"amdgpu-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected GPU error"},"mlx5-notice":{"level":"NotHandleFault","ttl":"180s","description":"NIC notice"},"pcie-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected PCIe error"},"pcie-link-down":{"level":"NotHandleFault","ttl":"180s","description":"a PCIe slot lost its link"},"hardware-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected hardware error"},"memory-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected error in host memory"},"cpu-throttled":{"level":"NotHandleFault","ttl":"180s","description":"a CPU is too hot"},"nic-timeout":{"level":"NotHandleFault","ttl":"180s","description":"a NIC's queue timed out"},"nvme-slow":{"level":"NotHandleFault","ttl":"180s","description":"an NVMe command timed out"},"nfs-timeout":{"level":"NotHandleFault","ttl":"180s","description":"an NFS server does not answer"},"kernel-lockup":{"level":"NotHandleFault","ttl":"180s","description":"a CPU or a task is stuck"},"kernel-oops":{"level":"NotHandleFault","ttl":"180s","description":"kernel bug"},"oom-kill":{"level":"NotHandleFault","ttl":"180s","description":"a process was killed for memory"},"node-silent":{"level":"PreSeparateNPU","monitor":true,"description":"its agent sends no heartbeat"},"DCGM_CONNECTIVITY_ERROR":{"monitor":true},"DCGM_PROBE_HANG":{"monitor":true}}},"actor":"admin","reason":"test"}	-2056243760640159755	admin
repairing	4	2020-01-01 00:00:12.723961+00	node	{"type":"node","node":"awaits-check","checks":true}	-2595635356240129362	admin
repairing	5	2020-01-01 00:00:12.723961+00	node	{"type":"node","node":"escalated","checks":true}	-8462321786862552650	admin
repairing	6	2020-01-01 00:00:12.723961+00	node	{"type":"node","node":"in-window","checks":true}	-6741368800754231978	admin
repairing	7	2020-01-01 00:00:12.723961+00	node	{"type":"node","node":"a","domains":{"leaf":"leaf1"}}	-7405169315847506540	admin
repairing	8	2020-01-01 00:00:12.723961+00	node	{"type":"node","node":"b","domains":{"leaf":"leaf1"}}	-8981061571453766932	admin
repairing	9	2020-01-01 00:00:12.723961+00	node	{"type":"node","node":"c","domains":{"leaf":"leaf1"}}	-5970632416285706589	admin
repairing	10	2020-01-01 00:00:12.723961+00	report	{"type":"report","node":"awaits-check","code":"xid-54"}	-1365004097386018470	admin
repairing	11	2020-01-01 00:00:12.723961+00	report	{"type":"report","node":"awaits-check","code":"xid-54","assertion":"recover"}	8879365507321562243	admin
repairing	12	2020-01-01 00:00:12.723961+00	report	{"type":"report","node":"escalated","code":"xid-54"}	7750078359129711977	admin
repairing	13	2020-01-01 00:00:12.723961+00	report	{"type":"report","node":"escalated","code":"xid-54","assertion":"recover"}	-5673100221235907880	admin
repairing	14	2020-01-01 00:00:12.723961+00	check	{"type":"check","node":"escalated"}	7497721612893392993	admin
repairing	15	2020-01-01 00:00:12.723961+00	window	{"type":"window","actor":"admin","reason":"synthetic","for":3110400000.0,"nodes":["in-window"],"name":"work"}	8422027456612165010	admin
repairing	16	2020-01-01 00:00:12.723961+00	report	{"type":"report","node":"a","code":"xid-74","assertion":"once"}	6877881262973648754	admin
repairing	17	2020-01-01 00:00:12.723961+00	report	{"type":"report","node":"b","code":"xid-74","assertion":"once"}	-8188644903021857596	admin
repairing	18	2020-01-01 00:00:12.723961+00	report	{"type":"report","node":"c","code":"xid-74","assertion":"once"}	-6285191745258392424	admin
repairing	19	2020-01-01 00:00:13.733871+00	tick	{"type":"tick"}	-5649094178931554341	\N
\.
COPY ledger.notes (cluster, number, at, "position", kind, text, node_key, device, code, job, level_before, level_after, message) FROM stdin;
site	1	2020-01-01 00:00:02.606992+00	19	quarantine	for-good: xid-54 opened 3 times within 36000d	quarantined	\N	xid-54	\N	\N	\N	\N
site	2	2020-01-01 00:00:02.606992+00	23	quarantine	for-a-day: worn opened 2 times within 60m	quarantined-for-a-day	\N	worn	\N	\N	\N	\N
site	3	2020-01-01 00:00:02.606992+00	29	hidden	it opened during the silence 'silenced', which lasts until 2118-07-26T00:00:02.606992Z	silenced	\N	xid-54	\N	\N	\N	\N
site	4	2020-01-01 00:00:02.606992+00	30	hidden	it opened during the silence 'silenced-for-an-hour', which lasts until 2020-01-01T01:00:02.606992Z	silenced-for-an-hour	\N	xid-54	\N	\N	\N	\N
repairing	1	2020-01-01 00:00:12.723961+00	14	quarantine	checks: the check could not run	escalated	\N	\N	\N	\N	\N	\N
repairing	2	2020-01-01 00:00:12.723961+00	16	incident	too many of its neighbours have it: it orders no repair and is not counted	a	\N	xid-74	\N	\N	\N	\N
repairing	3	2020-01-01 00:00:12.723961+00	17	incident	too many of its neighbours have it: it orders no repair and is not counted	b	\N	xid-74	\N	\N	\N	\N
repairing	4	2020-01-01 00:00:12.723961+00	18	incident	too many of its neighbours have it: it orders no repair and is not counted	c	\N	xid-74	\N	\N	\N	\N
repairing	5	2020-01-01 00:00:13.723961+00	16	incident	it is part of incident 1, on leaf=leaf1	a	\N	\N	\N	\N	\N	\N
repairing	6	2020-01-01 00:00:13.723961+00	17	incident	it is part of incident 1, on leaf=leaf1	b	\N	\N	\N	\N	\N	\N
repairing	7	2020-01-01 00:00:13.723961+00	18	incident	it is part of incident 1, on leaf=leaf1	c	\N	\N	\N	\N	\N	\N
\.
COPY ledger.outages (cluster, started_seq, node_key, node, started_at, reason, ended_at, ended_seq, ended_by) FROM stdin;
site	1	open	open	2020-01-01 00:00:02.606992+00	xid-54 (auxiliary power) is SeparateNPU	\N	\N	\N
site	2	expiring	expiring	2020-01-01 00:00:02.606992+00	xid-54 (auxiliary power) is SeparateNPU	\N	\N	\N
site	3	repairing	repairing	2020-01-01 00:00:02.606992+00	xid-48 (double-bit ECC error) is RestartNPU	\N	\N	\N
site	5	counted	counted	2020-01-01 00:00:02.606992+00	xid-54 (auxiliary power) is SeparateNPU	2020-01-01 00:00:02.606992+00	6	recover
site	7	counted	counted	2020-01-01 00:00:02.606992+00	xid-54 (auxiliary power) is SeparateNPU	2020-01-01 00:00:02.606992+00	8	recover
site	9	quarantined	quarantined	2020-01-01 00:00:02.606992+00	xid-54 (auxiliary power) is SeparateNPU	2020-01-01 00:00:02.606992+00	10	recover
site	11	quarantined	quarantined	2020-01-01 00:00:02.606992+00	xid-54 (auxiliary power) is SeparateNPU	2020-01-01 00:00:02.606992+00	12	recover
site	13	quarantined	quarantined	2020-01-01 00:00:02.606992+00	xid-54 opened 3 times within 36000d	\N	\N	\N
site	15	quarantined-for-a-day	quarantined-for-a-day	2020-01-01 00:00:02.606992+00	worn is SeparateNPU	2020-01-01 00:00:02.606992+00	16	recover
site	17	quarantined-for-a-day	quarantined-for-a-day	2020-01-01 00:00:02.606992+00	worn opened 2 times within 60m	\N	\N	\N
site	18	held	held	2020-01-01 00:00:02.606992+00	hold 'held': synthetic	\N	\N	\N
site	19	held-for-an-hour	held-for-an-hour	2020-01-01 00:00:02.606992+00	hold 'held-for-an-hour': synthetic	\N	\N	\N
site	20	pod-1	pod-1	2020-01-01 00:00:02.606992+00	xid-54 (auxiliary power) is SeparateNPU	\N	\N	\N
repairing	1	awaits-check	awaits-check	2020-01-01 00:00:12.723961+00	xid-54 (auxiliary power) is SeparateNPU	\N	\N	\N
repairing	4	escalated	escalated	2020-01-01 00:00:12.723961+00	xid-54 (auxiliary power) is SeparateNPU	\N	\N	\N
repairing	8	in-window	in-window	2020-01-01 00:00:12.723961+00	window work: synthetic	\N	\N	\N
repairing	9	a	a	2020-01-01 00:00:12.723961+00	xid-74 (NVLink error) is RestartNPU	\N	\N	\N
repairing	11	b	b	2020-01-01 00:00:12.723961+00	xid-74 (NVLink error) is RestartNPU	\N	\N	\N
repairing	13	c	c	2020-01-01 00:00:12.723961+00	xid-74 (NVLink error) is RestartNPU	\N	\N	\N
\.
COPY ledger.recoveries (cluster, job_position, recovery, job, kind, hardware, shadow, opened_at, ended_at, outcome, ranks, nodes, codes, steps) FROM stdin;
site	31	1	llm	fault	t	f	2020-01-01 00:00:02.606992+00	\N	\N	{3}	{pod-1}	{xid-54}	[{"seq": 21, "time": "2020-01-01T00:00:02.606992Z", "action": "stop_train", "outcome": "stopped"}, {"seq": 22, "time": "2020-01-01T00:00:12.606992Z", "action": "global_fault"}]
\.
COPY ledger.repairs (cluster, seq, node_key, node, device, step, shadow, ordered_at, codes, reason, claimed_by, claimed_at, ended_at, outcome, message) FROM stdin;
site	4	repairing	repairing	0	reset	f	2020-01-01 00:00:02.606992+00	{xid-48}	xid-48 (double-bit ECC error) is RestartNPU	\N	\N	\N	\N	\N
site	14	quarantined	quarantined	\N	escalate	f	2020-01-01 00:00:02.606992+00	{xid-54}	xid-54 opened 3 times within 36000d	\N	\N	\N	\N	\N
repairing	3	awaits-check	awaits-check	\N	verify	f	2020-01-01 00:00:12.723961+00	{}	nothing else keeps it out of service	\N	\N	\N	\N	\N
repairing	6	escalated	escalated	\N	verify	f	2020-01-01 00:00:12.723961+00	{}	nothing else keeps it out of service	\N	\N	2020-01-01 00:00:12.723961+00	not_run	\N
repairing	7	escalated	escalated	\N	escalate	f	2020-01-01 00:00:12.723961+00	{}	the check could not run	\N	\N	\N	\N	\N
repairing	10	a	a	\N	reboot	f	2020-01-01 00:00:12.723961+00	{xid-74}	xid-74 (NVLink error) is RestartNPU	\N	\N	2020-01-01 00:00:12.723961+00	cancelled	\N
repairing	12	b	b	\N	reboot	f	2020-01-01 00:00:12.723961+00	{xid-74}	xid-74 (NVLink error) is RestartNPU	\N	\N	2020-01-01 00:00:12.723961+00	cancelled	\N
\.
COPY ledger.sealed_blocks (cluster, until, after, entries_after, entries_digest, decisions_digest) FROM stdin;
\.
COPY ledger.sealed_state (cluster, "position", kind, key, value) FROM stdin;
\.
COPY ledger.seals (cluster, "position", at, engine, state_digest) FROM stdin;
\.
COPY ledger.state (cluster, kind, key, value) FROM stdin;
default	policy		{"key":"","version":1,"user":{},"defaults":{"unknown_level":"SubHealthFault","shadow":false,"max_open_faults":256,"after_job":"5m","silent_nodes":{"within":"5m"},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"self_heal":"60s","incidents":{"nodes":3,"share":0.25,"within":"60s","gather":"30s","join_within":"10m"},"software_window":"30s","frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}],"device_blame":{"jobs":3,"within":"24h","wait":"30s","again_within":"30d"},"probation":"0s","guard":{"max_share":0.1},"guard_exchange":true,"repair_timeout":null,"ladder":{"repairs":2,"within":"3d"},"checks":{"timeout":"60m","repair_timeout":"30m","close_within":"10m","overdue_after":"1h","drain_within":"1d","suspect_after":10},"await_apply":false,"crash_refill":"6h","codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-8":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"xid-11":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-25":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-80":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-39":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-40":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-41":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-70":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-71":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-72":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-75":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-76":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-77":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-85":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-126":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-127":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-128":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-129":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-130":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-131":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-132":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-133":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-134":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-135":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-60":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video processor error"},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-83":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-84":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-88":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-89":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-96":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-97":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-98":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics class error"},"xid-82":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-99":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-100":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-101":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-102":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-103":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-104":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-105":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-86":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-139":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-14":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-106":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-107":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-37":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-38":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-43":{"level":"NotHandleFault","ttl":"180s","description":"channel stopped"},"xid-44":{"level":"NotHandleFault","ttl":"180s","description":"fault in a context switch"},"xid-45":{"level":"NotHandleFault","ttl":"180s","description":"clean-up after another error"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-66":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-67":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-92":{"level":"NotHandleFault","ttl":"180s","description":"many single-bit ECC errors"},"xid-93":{"level":"NotHandleFault","ttl":"180s","description":"InfoROM wear limit"},"xid-108":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-137":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-121":{"level":"NotHandleFault","ttl":"180s","description":"corrected C2C error"},"xid-141":{"level":"NotHandleFault","ttl":"180s","description":"CUDA fast path error"},"xid-152":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-153":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-157":{"level":"NotHandleFault","ttl":"180s","description":"resource retirement failed"},"xid-160":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retired"},"xid-161":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retirement failed"},"xid-162":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-163":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-164":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-78":{"level":"SubHealthFault","ttl":"1h","description":"vGPU did not start"},"xid-142":{"level":"SubHealthFault","ttl":"1h","description":"video encoder error"},"xid-165":{"level":"SubHealthFault","ttl":"1h","description":"power smoothing worn out"},"xid-166":{"level":"SubHealthFault","ttl":"1h","description":"NVLink traffic before encryption"},"xid-176":{"level":"SubHealthFault","ttl":"1h","description":"many corrected PCIe errors"},"xid-46":{"level":"RestartNPU","description":"GPU timeout"},"xid-158":{"level":"RestartNPU","description":"GPU timeout"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU","description":"micro-controller halt"},"xid-169":{"level":"RestartNPU","description":"micro-controller halt"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-149":{"level":"RestartNPU","description":"NVLink error"},"xid-150":{"level":"RestartNPU","description":"NVLink error"},"xid-155":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU","description":"security fault"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-175":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU","description":"NVLink training failed"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU","description":"initialisation error"},"xid-156":{"level":"RestartNPU","description":"resource retired"},"xid-167":{"level":"RestartNPU","description":"fatal PCIe timeout"},"xid-168":{"level":"RestartNPU","description":"error in protected memory"},"xid-170":{"level":"RestartNPU","description":"secure NVLink error"},"xid-171":{"level":"RestartNPU","description":"uncorrectable DRAM error"},"xid-172":{"level":"RestartNPU","description":"uncorrectable SRAM error"},"xid-173":{"level":"RestartNPU","description":"C2C link failure"},"xid-182":{"level":"RestartNPU","description":"PCIe reset failed"},"xid-174":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","replace":true,"description":"row remap failed"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot","description":"key rotation failed"},"xid-154":{"level":"FreeRestartNPU"},"xid-159":{"level":"FreeRestartNPU","description":"C2C protocol error"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"},"xid-144":{"level":"SubHealthFault","description":"NVLink error"},"xid-145":{"level":"SubHealthFault","description":"NVLink error"},"xid-146":{"level":"SubHealthFault","description":"NVLink error"},"xid-147":{"level":"NotHandleFault","description":"NVLink error"},"xid-148":{"level":"NotHandleFault","description":"NVLink error"},"sxid-10003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch unhandled interrupt"},"sxid-10006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch thermal shutdown"},"sxid-10007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch I/O failure"},"sxid-10008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-10009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-11001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11018":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11019":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-12001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12022":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12024":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12025":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12026":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12027":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12030":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12031":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12032":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-14017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch tag store error"},"sxid-15001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-19047":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19048":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19054":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19056":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19058":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19060":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19061":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19063":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19064":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19066":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19067":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19069":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19070":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-20034":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link fault"},"sxid-22003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-23001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23014":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23015":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23016":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-24004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-25010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link training failed"},"sxid-26001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-19084":{"level":"FreeRestartNPU","repair":"reboot","description":"NVSwitch link heartbeat lost"},"sxid-10004":{"level":"SubHealthFault","description":"NVSwitch too hot"},"sxid-10001":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10002":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10005":{"level":"NotHandleFault","description":"NVSwitch has cooled"},"sxid-11004":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-12028":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-11012":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11022":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15008":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15011":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-19049":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19055":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19057":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19059":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19062":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19065":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19068":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19071":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-24001":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24002":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24003":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-20001":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20009":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20012":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-22013":{"level":"NotHandleFault","description":"NVSwitch link request timed out"},"amdgpu-uncorrectable":{"level":"RestartNPU","description":"uncorrectable GPU error"},"nvidia-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-reset-failed":{"level":"RestartNPU","repair":"reboot","description":"the driver could not reset the GPU"},"amdgpu-lost":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"neuron-error":{"level":"RestartNPU","repair":"reboot","description":"Neuron hardware error"},"mlx5-failed":{"level":"RestartNPU","repair":"reboot","description":"a NIC's firmware or hardware failed"},"pcie-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal PCIe error"},"pcie-recovery-failed":{"level":"RestartNPU","repair":"reboot","description":"a PCIe device did not recover"},"hardware-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal hardware error"},"nvidia-links-lost":{"level":"FreeRestartNPU","repair":"reboot","description":"the driver cannot query its NVLinks"},"mlx5-unresponsive":{"level":"FreeRestartNPU","repair":"reboot","description":"a NIC did not start, or did not answer a command"},"machine-check":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrected machine check"},"memory-uncorrectable":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrectable error in host memory"},"nvme-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"an NVMe drive is gone"},"raid-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a RAID array failed"},"filesystem-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a filesystem shut down or went read-only"},"amdgpu-bad-pages":{"level":"SeparateNPU","replace":true,"description":"too many retired memory pages"},"amdgpu-page-fault":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"amdgpu-timeout":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"amdgpu-reset":{"level":"SubHealthFault","ttl":"1h","description":"the driver reset the GPU"},"amdgpu-worn":{"level":"SubHealthFault","ttl":"1h","description":"near the limit of retired memory pages"},"mlx5-warning":{"level":"SubHealthFault","ttl":"1h","description":"a NIC or its cable is too hot or faulty"},"pcie-nonfatal":{"level":"SubHealthFault","ttl":"1h","description":"uncorrected PCIe error"},"hardware-recoverable":{"level":"SubHealthFault","ttl":"1h","description":"recoverable hardware error"},"hardware-last-boot":{"level":"SubHealthFault","ttl":"1h","description":"a hardware error ended the last boot"},"nvme-timeout":{"level":"SubHealthFault","ttl":"1h","description":"an NVMe controller was reset"},"disk-error":{"level":"SubHealthFault","ttl":"1h","description":"disk I/O error"},"raid-degraded":{"level":"SubHealthFault","ttl":"1h","description":"a RAID array lost a disk"},"filesystem-error":{"level":"SubHealthFault","ttl":"1h","description":"filesystem error"},"amdgpu-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected GPU error"},"mlx5-notice":{"level":"NotHandleFault","ttl":"180s","description":"NIC notice"},"pcie-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected PCIe error"},"pcie-link-down":{"level":"NotHandleFault","ttl":"180s","description":"a PCIe slot lost its link"},"hardware-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected hardware error"},"memory-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected error in host memory"},"cpu-throttled":{"level":"NotHandleFault","ttl":"180s","description":"a CPU is too hot"},"nic-timeout":{"level":"NotHandleFault","ttl":"180s","description":"a NIC's queue timed out"},"nvme-slow":{"level":"NotHandleFault","ttl":"180s","description":"an NVMe command timed out"},"nfs-timeout":{"level":"NotHandleFault","ttl":"180s","description":"an NFS server does not answer"},"kernel-lockup":{"level":"NotHandleFault","ttl":"180s","description":"a CPU or a task is stuck"},"kernel-oops":{"level":"NotHandleFault","ttl":"180s","description":"kernel bug"},"oom-kill":{"level":"NotHandleFault","ttl":"180s","description":"a process was killed for memory"},"node-silent":{"level":"PreSeparateNPU","monitor":true,"description":"its agent sends no heartbeat"},"DCGM_CONNECTIVITY_ERROR":{"monitor":true},"DCGM_PROBE_HANG":{"monitor":true}}}}
default	meta		{"memory":{"guard":{}},"key":"","cluster":"default","engine":2,"position":2,"clock":1577836800041840}
site	policy		{"key":"","version":2,"user":{"guard":null,"repair_timeout":"1h","frequency":[{"name":"for-good","codes":["xid-54"],"times":3,"within":"36000d","release_after":null},{"name":"for-a-day","codes":["worn"],"times":2,"within":"1h","release_after":"24h"}],"codes":{"worn":"SeparateNPU"}},"defaults":{"unknown_level":"SubHealthFault","shadow":false,"max_open_faults":256,"after_job":"5m","silent_nodes":{"within":"5m"},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"self_heal":"60s","incidents":{"nodes":3,"share":0.25,"within":"60s","gather":"30s","join_within":"10m"},"software_window":"30s","frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}],"device_blame":{"jobs":3,"within":"24h","wait":"30s","again_within":"30d"},"probation":"0s","guard":{"max_share":0.1},"guard_exchange":true,"repair_timeout":null,"ladder":{"repairs":2,"within":"3d"},"checks":{"timeout":"60m","repair_timeout":"30m","close_within":"10m","overdue_after":"1h","drain_within":"1d","suspect_after":10},"await_apply":false,"crash_refill":"6h","codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-8":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"xid-11":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-25":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-80":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-39":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-40":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-41":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-70":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-71":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-72":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-75":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-76":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-77":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-85":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-126":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-127":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-128":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-129":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-130":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-131":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-132":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-133":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-134":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-135":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-60":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video processor error"},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-83":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-84":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-88":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-89":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-96":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-97":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-98":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics class error"},"xid-82":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-99":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-100":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-101":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-102":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-103":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-104":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-105":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-86":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-139":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-14":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-106":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-107":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-37":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-38":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-43":{"level":"NotHandleFault","ttl":"180s","description":"channel stopped"},"xid-44":{"level":"NotHandleFault","ttl":"180s","description":"fault in a context switch"},"xid-45":{"level":"NotHandleFault","ttl":"180s","description":"clean-up after another error"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-66":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-67":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-92":{"level":"NotHandleFault","ttl":"180s","description":"many single-bit ECC errors"},"xid-93":{"level":"NotHandleFault","ttl":"180s","description":"InfoROM wear limit"},"xid-108":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-137":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-121":{"level":"NotHandleFault","ttl":"180s","description":"corrected C2C error"},"xid-141":{"level":"NotHandleFault","ttl":"180s","description":"CUDA fast path error"},"xid-152":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-153":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-157":{"level":"NotHandleFault","ttl":"180s","description":"resource retirement failed"},"xid-160":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retired"},"xid-161":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retirement failed"},"xid-162":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-163":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-164":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-78":{"level":"SubHealthFault","ttl":"1h","description":"vGPU did not start"},"xid-142":{"level":"SubHealthFault","ttl":"1h","description":"video encoder error"},"xid-165":{"level":"SubHealthFault","ttl":"1h","description":"power smoothing worn out"},"xid-166":{"level":"SubHealthFault","ttl":"1h","description":"NVLink traffic before encryption"},"xid-176":{"level":"SubHealthFault","ttl":"1h","description":"many corrected PCIe errors"},"xid-46":{"level":"RestartNPU","description":"GPU timeout"},"xid-158":{"level":"RestartNPU","description":"GPU timeout"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU","description":"micro-controller halt"},"xid-169":{"level":"RestartNPU","description":"micro-controller halt"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-149":{"level":"RestartNPU","description":"NVLink error"},"xid-150":{"level":"RestartNPU","description":"NVLink error"},"xid-155":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU","description":"security fault"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-175":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU","description":"NVLink training failed"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU","description":"initialisation error"},"xid-156":{"level":"RestartNPU","description":"resource retired"},"xid-167":{"level":"RestartNPU","description":"fatal PCIe timeout"},"xid-168":{"level":"RestartNPU","description":"error in protected memory"},"xid-170":{"level":"RestartNPU","description":"secure NVLink error"},"xid-171":{"level":"RestartNPU","description":"uncorrectable DRAM error"},"xid-172":{"level":"RestartNPU","description":"uncorrectable SRAM error"},"xid-173":{"level":"RestartNPU","description":"C2C link failure"},"xid-182":{"level":"RestartNPU","description":"PCIe reset failed"},"xid-174":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","replace":true,"description":"row remap failed"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot","description":"key rotation failed"},"xid-154":{"level":"FreeRestartNPU"},"xid-159":{"level":"FreeRestartNPU","description":"C2C protocol error"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"},"xid-144":{"level":"SubHealthFault","description":"NVLink error"},"xid-145":{"level":"SubHealthFault","description":"NVLink error"},"xid-146":{"level":"SubHealthFault","description":"NVLink error"},"xid-147":{"level":"NotHandleFault","description":"NVLink error"},"xid-148":{"level":"NotHandleFault","description":"NVLink error"},"sxid-10003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch unhandled interrupt"},"sxid-10006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch thermal shutdown"},"sxid-10007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch I/O failure"},"sxid-10008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-10009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-11001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11018":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11019":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-12001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12022":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12024":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12025":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12026":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12027":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12030":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12031":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12032":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-14017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch tag store error"},"sxid-15001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-19047":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19048":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19054":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19056":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19058":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19060":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19061":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19063":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19064":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19066":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19067":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19069":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19070":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-20034":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link fault"},"sxid-22003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-23001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23014":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23015":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23016":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-24004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-25010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link training failed"},"sxid-26001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-19084":{"level":"FreeRestartNPU","repair":"reboot","description":"NVSwitch link heartbeat lost"},"sxid-10004":{"level":"SubHealthFault","description":"NVSwitch too hot"},"sxid-10001":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10002":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10005":{"level":"NotHandleFault","description":"NVSwitch has cooled"},"sxid-11004":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-12028":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-11012":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11022":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15008":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15011":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-19049":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19055":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19057":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19059":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19062":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19065":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19068":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19071":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-24001":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24002":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24003":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-20001":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20009":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20012":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-22013":{"level":"NotHandleFault","description":"NVSwitch link request timed out"},"amdgpu-uncorrectable":{"level":"RestartNPU","description":"uncorrectable GPU error"},"nvidia-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-reset-failed":{"level":"RestartNPU","repair":"reboot","description":"the driver could not reset the GPU"},"amdgpu-lost":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"neuron-error":{"level":"RestartNPU","repair":"reboot","description":"Neuron hardware error"},"mlx5-failed":{"level":"RestartNPU","repair":"reboot","description":"a NIC's firmware or hardware failed"},"pcie-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal PCIe error"},"pcie-recovery-failed":{"level":"RestartNPU","repair":"reboot","description":"a PCIe device did not recover"},"hardware-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal hardware error"},"nvidia-links-lost":{"level":"FreeRestartNPU","repair":"reboot","description":"the driver cannot query its NVLinks"},"mlx5-unresponsive":{"level":"FreeRestartNPU","repair":"reboot","description":"a NIC did not start, or did not answer a command"},"machine-check":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrected machine check"},"memory-uncorrectable":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrectable error in host memory"},"nvme-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"an NVMe drive is gone"},"raid-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a RAID array failed"},"filesystem-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a filesystem shut down or went read-only"},"amdgpu-bad-pages":{"level":"SeparateNPU","replace":true,"description":"too many retired memory pages"},"amdgpu-page-fault":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"amdgpu-timeout":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"amdgpu-reset":{"level":"SubHealthFault","ttl":"1h","description":"the driver reset the GPU"},"amdgpu-worn":{"level":"SubHealthFault","ttl":"1h","description":"near the limit of retired memory pages"},"mlx5-warning":{"level":"SubHealthFault","ttl":"1h","description":"a NIC or its cable is too hot or faulty"},"pcie-nonfatal":{"level":"SubHealthFault","ttl":"1h","description":"uncorrected PCIe error"},"hardware-recoverable":{"level":"SubHealthFault","ttl":"1h","description":"recoverable hardware error"},"hardware-last-boot":{"level":"SubHealthFault","ttl":"1h","description":"a hardware error ended the last boot"},"nvme-timeout":{"level":"SubHealthFault","ttl":"1h","description":"an NVMe controller was reset"},"disk-error":{"level":"SubHealthFault","ttl":"1h","description":"disk I/O error"},"raid-degraded":{"level":"SubHealthFault","ttl":"1h","description":"a RAID array lost a disk"},"filesystem-error":{"level":"SubHealthFault","ttl":"1h","description":"filesystem error"},"amdgpu-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected GPU error"},"mlx5-notice":{"level":"NotHandleFault","ttl":"180s","description":"NIC notice"},"pcie-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected PCIe error"},"pcie-link-down":{"level":"NotHandleFault","ttl":"180s","description":"a PCIe slot lost its link"},"hardware-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected hardware error"},"memory-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected error in host memory"},"cpu-throttled":{"level":"NotHandleFault","ttl":"180s","description":"a CPU is too hot"},"nic-timeout":{"level":"NotHandleFault","ttl":"180s","description":"a NIC's queue timed out"},"nvme-slow":{"level":"NotHandleFault","ttl":"180s","description":"an NVMe command timed out"},"nfs-timeout":{"level":"NotHandleFault","ttl":"180s","description":"an NFS server does not answer"},"kernel-lockup":{"level":"NotHandleFault","ttl":"180s","description":"a CPU or a task is stuck"},"kernel-oops":{"level":"NotHandleFault","ttl":"180s","description":"kernel bug"},"oom-kill":{"level":"NotHandleFault","ttl":"180s","description":"a process was killed for memory"},"node-silent":{"level":"PreSeparateNPU","monitor":true,"description":"its agent sends no heartbeat"},"DCGM_CONNECTIVITY_ERROR":{"monitor":true},"DCGM_PROBE_HANG":{"monitor":true}}}}
site	node	counted	{"key":"counted","name":"counted","targets":{"":{"seq":8,"since":1577836802606992}},"live_seq":8}
site	fault	counted//xid-54	{"memory":{"frequency":{"by_rule":{"for-good":[[1577836802606992,11],[1577836802606992,13]]}}},"key":"counted//xid-54","timers":{"forget_fault":{"":[4688236802606992,4]}},"node":"counted","device":"","code":"xid-54","name":"xid-54","newest":1577836802606992,"closed_at":1577836802606992,"closed_by":"recover"}
site	node	expiring	{"key":"expiring","name":"expiring","targets":{"":{"wanted":3,"automatic":3,"standing":3,"seq":2,"since":1577836802606992}},"out":true,"live_seq":2,"outage":{"seq":2,"since":1577836802606992,"reason":"xid-54 (auxiliary power) is SeparateNPU"},"out_since":1577836802606992,"out_for":["xid-54"]}
site	fault	expiring//xid-54	{"memory":{"frequency":{"by_rule":{"for-good":[[1577836802606992,9]]}}},"key":"expiring//xid-54","timers":{"expire":{"":[1577840402606992,1]}},"node":"expiring","device":"","code":"xid-54","name":"xid-54","newest":1577836802606992,"episode":{"position":9,"opened_at":1577836802606992,"time":1577836802606992,"open_since":1577836802606992,"last_at":1577836802606992,"repeats":0,"causes":[9],"reported_ttl":3600000000,"ttl":3600000000,"levels":[["SeparateNPU","level"]],"visible_at":1577836802606992,"counted":"for-good: 1 of 3 within 36000d"}}
site	node	held	{"key":"held","timers":{"end_hold":{"25":[4688236802606992,13]}},"name":"held","targets":{"":{"standing":2,"holds":{"held":{"position":25,"name":"held","standing":2,"since":1577836802606992,"until":4688236802606992,"actor":"admin","reason":"synthetic"}},"seq":18,"since":1577836802606992,"present":{"level":null,"codes":[],"rule":"hold","reason":"hold 'held': synthetic"}}},"live_seq":18,"outage":{"seq":18,"since":1577836802606992,"reason":"hold 'held': synthetic"},"out_since":1577836802606992}
site	node	held-for-an-hour	{"key":"held-for-an-hour","timers":{"end_hold":{"26":[1577840402606992,14]}},"name":"held-for-an-hour","targets":{"":{"standing":2,"holds":{"held-for-an-hour":{"position":26,"name":"held-for-an-hour","standing":2,"since":1577836802606992,"until":1577840402606992,"actor":"admin","reason":"synthetic"}},"seq":19,"since":1577836802606992,"present":{"level":null,"codes":[],"rule":"hold","reason":"hold 'held-for-an-hour': synthetic"}}},"live_seq":19,"outage":{"seq":19,"since":1577836802606992,"reason":"hold 'held-for-an-hour': synthetic"},"out_since":1577836802606992}
site	placement	llm	{"key":"llm","pods":[{"index":0,"node":"pod-0","name":"pod-0","first_rank":0,"devices":["0","1"]},{"index":1,"node":"pod-1","name":"pod-1","first_rank":2,"devices":["0","1"]}]}
site	impact	llm/pod-1	{"key":"llm/pod-1","job":"llm","node":"pod-1","faults":[{"origin":"fault:32","pod":1,"ranks":[3],"level":"SeparateNPU","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[32],"code":"xid-54","isolates":true}],"handled":{"fault:32":2}}
site	sighting	llm/xid-54	{"key":"llm/xid-54","timers":{"remove_row":{"":[1577836832606992,19]}},"target":"pod-1/1/xid-54","at":1577836802606992}
site	meta		{"memory":{"guard":{}},"key":"","cluster":"site","engine":2,"position":34,"clock":1577836812628681,"seq":22,"order":22,"notes":4}
site	job	llm	{"key":"llm","timers":{"job_deadline":{"agent_late":[1577837712606992,22]}},"name":"llm","position":31,"started_at":1577836802606992,"settings":{"strategies":["recover","dump"],"reschedule":"pod","sub_health":"ignore","wait_reschedule":270000000,"crash_retries":3},"state":"choosing","recoveries":1,"recovery":{"number":1,"kind":"fault","opened_at":1577836802606992,"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","pods":{"1":{"node":"pod-1","name":"pod-1","size":2,"whole":false,"ranks":[3],"unfit":true}},"codes":["xid-54"],"causes":[32],"level":"SeparateNPU","hardware_level":"SeparateNPU","retry_kinds":["normal"],"steps":[{"time":"2020-01-01T00:00:02.606992Z","action":"stop_train","seq":21,"outcome":"stopped"},{"time":"2020-01-01T00:00:12.606992Z","action":"global_fault","seq":22}],"awaiting":[{"id":"site:22","seq":22,"cluster":"site","time":"2020-01-01T00:00:12.606992Z","action":"global_fault","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[32],"policy":2,"job":"llm","recovery":1,"ranks":[3],"nodes":["pod-1"],"level":"SeparateNPU","codes":["xid-54"]}]},"gpus_counted":21}
site	inventory	open	{"key":"open","name":"open","aliases":["open.example.com"],"devices":{"0":{"name":"0"}}}
site	node	open	{"key":"open","name":"open","targets":{"0":{"name":"0","wanted":3,"automatic":3,"standing":3,"seq":1,"since":1577836802606992}},"out":true,"live_seq":1,"outage":{"seq":1,"since":1577836802606992,"reason":"xid-54 (auxiliary power) is SeparateNPU"},"out_since":1577836802606992,"out_for":["xid-54"]}
site	fault	open/0/xid-54	{"memory":{"frequency":{"by_rule":{"for-good":[[1577836802606992,8]]}}},"key":"open/0/xid-54","node":"open","device":"0","code":"xid-54","name":"xid-54","newest":1577836802606992,"episode":{"position":8,"opened_at":1577836802606992,"time":1577836802606992,"open_since":1577836802606992,"last_at":1577836802606992,"repeats":0,"causes":[8],"source":"synthetic","levels":[["SeparateNPU","level"]],"visible_at":1577836802606992,"counted":"for-good: 1 of 3 within 36000d"}}
site	inventory	pod-0	{"key":"pod-0","name":"pod-0","devices":{"0":{"name":"0"},"1":{"name":"1"}},"rack":"r1"}
site	inventory	pod-1	{"key":"pod-1","name":"pod-1","devices":{"0":{"name":"0"},"1":{"name":"1"}},"rack":"r1"}
site	node	pod-1	{"key":"pod-1","name":"pod-1","targets":{"1":{"name":"1","wanted":3,"automatic":3,"standing":3,"seq":20,"since":1577836802606992}},"out":true,"live_seq":20,"outage":{"seq":20,"since":1577836802606992,"reason":"xid-54 (auxiliary power) is SeparateNPU"},"out_since":1577836802606992,"out_for":["xid-54"]}
site	fault	pod-1/1/xid-54	{"memory":{"software_window":{"counts":[{"position":32,"time":1577836802606992,"window_start":1577836772606992,"jobs":["llm"],"rules":["for-good"]}]}},"key":"pod-1/1/xid-54","timers":{"software_window":{"32":[1577836832606992,18]}},"node":"pod-1","device":"1","code":"xid-54","name":"xid-54","newest":1577836802606992,"episode":{"position":32,"opened_at":1577836802606992,"time":1577836802606992,"open_since":1577836802606992,"last_at":1577836802606992,"repeats":0,"causes":[32],"levels":[["SeparateNPU","level"]],"jobs":["llm"],"visible_at":1577836802606992}}
site	node	quarantined	{"key":"quarantined","name":"quarantined","targets":{"":{"wanted":3,"automatic":3,"standing":3,"escalation":{"seq":14,"since":1577836802606992,"causes":[15,17,19],"codes":["xid-54"],"reason":"xid-54 opened 3 times within 36000d"},"seq":13,"since":1577836802606992,"present":{"level":"ManuallySeparateNPU","codes":["xid-54"],"rule":"for-good","reason":"xid-54 opened 3 times within 36000d"}}},"out":true,"live_seq":13,"outage":{"seq":13,"since":1577836802606992,"reason":"xid-54 opened 3 times within 36000d"},"out_since":1577836802606992,"out_for":["for-good","xid-54"]}
site	node	quarantined-for-a-day	{"key":"quarantined-for-a-day","name":"quarantined-for-a-day","targets":{"":{"wanted":3,"automatic":3,"standing":3,"seq":17,"since":1577836802606992,"present":{"level":"ManuallySeparateNPU","codes":["worn"],"rule":"for-a-day","reason":"worn opened 2 times within 60m"}}},"out":true,"live_seq":17,"outage":{"seq":17,"since":1577836802606992,"reason":"worn opened 2 times within 60m"},"out_since":1577836802606992,"out_for":["for-a-day","worn"]}
site	fault	quarantined-for-a-day//worn	{"memory":{"frequency":{}},"key":"quarantined-for-a-day//worn","timers":{"forget_fault":{"":[4688236802606992,11]},"lift_quarantine":{"for-a-day":[1577923202606992,12]}},"node":"quarantined-for-a-day","device":"","code":"worn","name":"worn","newest":1577836802606992,"closed_at":1577836802606992,"closed_by":"recover","quarantines":{"for-a-day":{"order":10,"level":"ManuallySeparateNPU","reason":"worn opened 2 times within 60m","since":1577836802606992,"causes":[21,23],"release_after":86400000000,"counts":[[1577836802606992,21],[1577836802606992,23]]}}}
site	fault	quarantined//xid-54	{"memory":{"frequency":{}},"key":"quarantined//xid-54","timers":{"forget_fault":{"":[4688236802606992,8]}},"node":"quarantined","device":"","code":"xid-54","name":"xid-54","newest":1577836802606992,"closed_at":1577836802606992,"closed_by":"recover","quarantines":{"for-good":{"order":7,"level":"ManuallySeparateNPU","reason":"xid-54 opened 3 times within 36000d","since":1577836802606992,"causes":[15,17,19],"counts":[[1577836802606992,15],[1577836802606992,17],[1577836802606992,19]]}}}
site	onset	rack=r1/xid-54	{"key":"rack=r1/xid-54","timers":{"remove_row":{"":[1577836862606992,17]}},"nodes":{"pod-1":{"at":1577836802606992,"position":32,"jobs":["llm"],"last_at":1577836802606992}}}
site	node	repairing	{"key":"repairing","timers":{"repair_deadline":{"4":[1577840402606992,2]}},"name":"repairing","targets":{"0":{"name":"0","wanted":3,"automatic":3,"standing":3,"seq":3,"since":1577836802606992}},"out":true,"repairs":{"0":{"seq":4,"since":1577836802606992,"causes":[10],"codes":["xid-48"],"reason":"xid-48 (double-bit ECC error) is RestartNPU","callers":["0"]}},"live_seq":3,"outage":{"seq":3,"since":1577836802606992,"reason":"xid-48 (double-bit ECC error) is RestartNPU"},"out_since":1577836802606992,"out_for":["xid-48"]}
site	fault	repairing/0/xid-48	{"key":"repairing/0/xid-48","node":"repairing","device":"0","code":"xid-48","name":"xid-48","newest":1577836802606992,"episode":{"position":10,"opened_at":1577836802606992,"time":1577836802606992,"open_since":1577836802606992,"last_at":1577836802606992,"repeats":0,"causes":[10],"once":true,"levels":[["RestartNPU","level"]],"visible_at":1577836802606992}}
site	silence	silenced	{"key":"silenced","timers":{"end_silence":{"":[4688236802606992,15]}},"name":"silenced","start":1577836802606992,"end":4688236802606992,"node":"silenced","actor":"admin","reason":"synthetic"}
site	node	silenced	{"key":"silenced","name":"silenced","targets":{"":{}}}
site	silence	silenced-for-an-hour	{"key":"silenced-for-an-hour","timers":{"end_silence":{"":[1577840402606992,16]}},"name":"silenced-for-an-hour","start":1577836802606992,"end":1577840402606992,"node":"silenced-for-an-hour","actor":"admin","reason":"synthetic"}
site	node	silenced-for-an-hour	{"key":"silenced-for-an-hour","name":"silenced-for-an-hour","targets":{"":{}}}
site	fault	silenced-for-an-hour//xid-54	{"key":"silenced-for-an-hour//xid-54","node":"silenced-for-an-hour","device":"","code":"xid-54","name":"xid-54","newest":1577836802606992,"episode":{"position":30,"opened_at":1577836802606992,"time":1577836802606992,"open_since":1577836802606992,"last_at":1577836802606992,"repeats":0,"causes":[30],"levels":[["SeparateNPU","level"]],"silences":["silenced-for-an-hour"],"hiding":"silence","hidden_by":"silence"}}
site	fault	silenced//xid-54	{"key":"silenced//xid-54","node":"silenced","device":"","code":"xid-54","name":"xid-54","newest":1577836802606992,"episode":{"position":29,"opened_at":1577836802606992,"time":1577836802606992,"open_since":1577836802606992,"last_at":1577836802606992,"repeats":0,"causes":[29],"levels":[["SeparateNPU","level"]],"silences":["silenced"],"hiding":"silence","hidden_by":"silence"}}
site	inventory	spare	{"key":"spare","name":"spare","devices":{"0":{"name":"0"},"1":{"name":"1"}},"rack":"r1"}
repairing	policy		{"key":"","version":2,"user":{"guard":null,"incidents":{"gather":"1s"}},"defaults":{"unknown_level":"SubHealthFault","shadow":false,"max_open_faults":256,"after_job":"5m","silent_nodes":{"within":"5m"},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"self_heal":"60s","incidents":{"nodes":3,"share":0.25,"within":"60s","gather":"30s","join_within":"10m"},"software_window":"30s","frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}],"device_blame":{"jobs":3,"within":"24h","wait":"30s","again_within":"30d"},"probation":"0s","guard":{"max_share":0.1},"guard_exchange":true,"repair_timeout":null,"ladder":{"repairs":2,"within":"3d"},"checks":{"timeout":"60m","repair_timeout":"30m","close_within":"10m","overdue_after":"1h","drain_within":"1d","suspect_after":10},"await_apply":false,"crash_refill":"6h","codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-8":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"xid-11":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-25":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-80":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"bad push buffer"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-39":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-40":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-41":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-70":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-71":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-72":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-75":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-76":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-77":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-85":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-126":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-127":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-128":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-129":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-130":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-131":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-132":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-133":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-134":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-135":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"copy engine error"},"xid-60":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video processor error"},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-83":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-84":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-88":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-89":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-96":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-97":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-98":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"video decoder error"},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics class error"},"xid-82":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-99":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-100":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-101":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-102":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-103":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-104":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-105":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"JPEG decoder error"},"xid-86":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-139":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"optical flow error"},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-14":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-106":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-107":{"level":"NotHandleFault","ttl":"180s","description":"test message"},"xid-37":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-38":{"level":"NotHandleFault","ttl":"180s","description":"driver firmware error"},"xid-43":{"level":"NotHandleFault","ttl":"180s","description":"channel stopped"},"xid-44":{"level":"NotHandleFault","ttl":"180s","description":"fault in a context switch"},"xid-45":{"level":"NotHandleFault","ttl":"180s","description":"clean-up after another error"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-66":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-67":{"level":"NotHandleFault","ttl":"180s","description":"illegal access by the driver"},"xid-92":{"level":"NotHandleFault","ttl":"180s","description":"many single-bit ECC errors"},"xid-93":{"level":"NotHandleFault","ttl":"180s","description":"InfoROM wear limit"},"xid-108":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-137":{"level":"NotHandleFault","ttl":"180s","description":"NVLink privilege error"},"xid-121":{"level":"NotHandleFault","ttl":"180s","description":"corrected C2C error"},"xid-141":{"level":"NotHandleFault","ttl":"180s","description":"CUDA fast path error"},"xid-152":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-153":{"level":"NotHandleFault","ttl":"180s","description":"DLA error"},"xid-157":{"level":"NotHandleFault","ttl":"180s","description":"resource retirement failed"},"xid-160":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retired"},"xid-161":{"level":"NotHandleFault","ttl":"180s","description":"memory channel retirement failed"},"xid-162":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-163":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-164":{"level":"NotHandleFault","ttl":"180s","description":"power smoothing changed"},"xid-78":{"level":"SubHealthFault","ttl":"1h","description":"vGPU did not start"},"xid-142":{"level":"SubHealthFault","ttl":"1h","description":"video encoder error"},"xid-165":{"level":"SubHealthFault","ttl":"1h","description":"power smoothing worn out"},"xid-166":{"level":"SubHealthFault","ttl":"1h","description":"NVLink traffic before encryption"},"xid-176":{"level":"SubHealthFault","ttl":"1h","description":"many corrected PCIe errors"},"xid-46":{"level":"RestartNPU","description":"GPU timeout"},"xid-158":{"level":"RestartNPU","description":"GPU timeout"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU","description":"micro-controller halt"},"xid-169":{"level":"RestartNPU","description":"micro-controller halt"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-149":{"level":"RestartNPU","description":"NVLink error"},"xid-150":{"level":"RestartNPU","description":"NVLink error"},"xid-155":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU","description":"security fault"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-175":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU","description":"NVLink training failed"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU","description":"initialisation error"},"xid-156":{"level":"RestartNPU","description":"resource retired"},"xid-167":{"level":"RestartNPU","description":"fatal PCIe timeout"},"xid-168":{"level":"RestartNPU","description":"error in protected memory"},"xid-170":{"level":"RestartNPU","description":"secure NVLink error"},"xid-171":{"level":"RestartNPU","description":"uncorrectable DRAM error"},"xid-172":{"level":"RestartNPU","description":"uncorrectable SRAM error"},"xid-173":{"level":"RestartNPU","description":"C2C link failure"},"xid-182":{"level":"RestartNPU","description":"PCIe reset failed"},"xid-174":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","replace":true,"description":"row remap failed"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot","description":"key rotation failed"},"xid-154":{"level":"FreeRestartNPU"},"xid-159":{"level":"FreeRestartNPU","description":"C2C protocol error"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"},"xid-144":{"level":"SubHealthFault","description":"NVLink error"},"xid-145":{"level":"SubHealthFault","description":"NVLink error"},"xid-146":{"level":"SubHealthFault","description":"NVLink error"},"xid-147":{"level":"NotHandleFault","description":"NVLink error"},"xid-148":{"level":"NotHandleFault","description":"NVLink error"},"sxid-10003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch unhandled interrupt"},"sxid-10006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch thermal shutdown"},"sxid-10007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch I/O failure"},"sxid-10008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-10009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch firmware did not start"},"sxid-11001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11018":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11019":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-11020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch ingress error"},"sxid-12001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12020":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12022":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12024":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12025":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12026":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12027":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12030":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12031":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-12032":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch egress error"},"sxid-14017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch tag store error"},"sxid-15001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-15013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch routing error"},"sxid-19047":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19048":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19054":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19056":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19058":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19060":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19061":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19063":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19064":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch transaction layer error"},"sxid-19066":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19067":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19069":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-19070":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link buffer error"},"sxid-20034":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link fault"},"sxid-22003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-22012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link controller error"},"sxid-23001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23003":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23009":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23011":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23012":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23013":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23014":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23015":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23016":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-23017":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch crossbar error"},"sxid-24004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24005":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-24007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch source tracking error"},"sxid-25010":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch link training failed"},"sxid-26001":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26002":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26004":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26006":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26007":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-26008":{"level":"RestartNPU","repair":"reboot","description":"NVSwitch controller failed"},"sxid-19084":{"level":"FreeRestartNPU","repair":"reboot","description":"NVSwitch link heartbeat lost"},"sxid-10004":{"level":"SubHealthFault","description":"NVSwitch too hot"},"sxid-10001":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10002":{"level":"NotHandleFault","description":"NVSwitch register access error"},"sxid-10005":{"level":"NotHandleFault","description":"NVSwitch has cooled"},"sxid-11004":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-12028":{"level":"NotHandleFault","description":"NVSwitch access refused"},"sxid-11012":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11022":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-11023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12021":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-12023":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15008":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-15011":{"level":"NotHandleFault","description":"NVSwitch single-bit ECC error"},"sxid-19049":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19055":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19057":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19059":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19062":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19065":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19068":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-19071":{"level":"NotHandleFault","description":"NVSwitch corrected link error"},"sxid-24001":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24002":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-24003":{"level":"NotHandleFault","description":"NVSwitch corrected tracking error"},"sxid-20001":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20009":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-20012":{"level":"NotHandleFault","description":"NVSwitch link errors"},"sxid-22013":{"level":"NotHandleFault","description":"NVSwitch link request timed out"},"amdgpu-uncorrectable":{"level":"RestartNPU","description":"uncorrectable GPU error"},"nvidia-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-init-failed":{"level":"RestartNPU","repair":"reboot","description":"the GPU did not start"},"amdgpu-reset-failed":{"level":"RestartNPU","repair":"reboot","description":"the driver could not reset the GPU"},"amdgpu-lost":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"neuron-error":{"level":"RestartNPU","repair":"reboot","description":"Neuron hardware error"},"mlx5-failed":{"level":"RestartNPU","repair":"reboot","description":"a NIC's firmware or hardware failed"},"pcie-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal PCIe error"},"pcie-recovery-failed":{"level":"RestartNPU","repair":"reboot","description":"a PCIe device did not recover"},"hardware-fatal":{"level":"RestartNPU","repair":"reboot","description":"fatal hardware error"},"nvidia-links-lost":{"level":"FreeRestartNPU","repair":"reboot","description":"the driver cannot query its NVLinks"},"mlx5-unresponsive":{"level":"FreeRestartNPU","repair":"reboot","description":"a NIC did not start, or did not answer a command"},"machine-check":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrected machine check"},"memory-uncorrectable":{"level":"FreeRestartNPU","repair":"reboot","description":"uncorrectable error in host memory"},"nvme-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"an NVMe drive is gone"},"raid-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a RAID array failed"},"filesystem-failed":{"level":"FreeRestartNPU","repair":"reboot","description":"a filesystem shut down or went read-only"},"amdgpu-bad-pages":{"level":"SeparateNPU","replace":true,"description":"too many retired memory pages"},"amdgpu-page-fault":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"amdgpu-timeout":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"GPU stopped processing"},"amdgpu-reset":{"level":"SubHealthFault","ttl":"1h","description":"the driver reset the GPU"},"amdgpu-worn":{"level":"SubHealthFault","ttl":"1h","description":"near the limit of retired memory pages"},"mlx5-warning":{"level":"SubHealthFault","ttl":"1h","description":"a NIC or its cable is too hot or faulty"},"pcie-nonfatal":{"level":"SubHealthFault","ttl":"1h","description":"uncorrected PCIe error"},"hardware-recoverable":{"level":"SubHealthFault","ttl":"1h","description":"recoverable hardware error"},"hardware-last-boot":{"level":"SubHealthFault","ttl":"1h","description":"a hardware error ended the last boot"},"nvme-timeout":{"level":"SubHealthFault","ttl":"1h","description":"an NVMe controller was reset"},"disk-error":{"level":"SubHealthFault","ttl":"1h","description":"disk I/O error"},"raid-degraded":{"level":"SubHealthFault","ttl":"1h","description":"a RAID array lost a disk"},"filesystem-error":{"level":"SubHealthFault","ttl":"1h","description":"filesystem error"},"amdgpu-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected GPU error"},"mlx5-notice":{"level":"NotHandleFault","ttl":"180s","description":"NIC notice"},"pcie-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected PCIe error"},"pcie-link-down":{"level":"NotHandleFault","ttl":"180s","description":"a PCIe slot lost its link"},"hardware-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected hardware error"},"memory-corrected":{"level":"NotHandleFault","ttl":"180s","description":"corrected error in host memory"},"cpu-throttled":{"level":"NotHandleFault","ttl":"180s","description":"a CPU is too hot"},"nic-timeout":{"level":"NotHandleFault","ttl":"180s","description":"a NIC's queue timed out"},"nvme-slow":{"level":"NotHandleFault","ttl":"180s","description":"an NVMe command timed out"},"nfs-timeout":{"level":"NotHandleFault","ttl":"180s","description":"an NFS server does not answer"},"kernel-lockup":{"level":"NotHandleFault","ttl":"180s","description":"a CPU or a task is stuck"},"kernel-oops":{"level":"NotHandleFault","ttl":"180s","description":"kernel bug"},"oom-kill":{"level":"NotHandleFault","ttl":"180s","description":"a process was killed for memory"},"node-silent":{"level":"PreSeparateNPU","monitor":true,"description":"its agent sends no heartbeat"},"DCGM_CONNECTIVITY_ERROR":{"monitor":true},"DCGM_PROBE_HANG":{"monitor":true}}}}
repairing	node	a	{"memory":{"incidents":{"numbers":[1]}},"key":"a","name":"a","targets":{"":{"wanted":3,"automatic":3,"standing":3,"seq":9,"since":1577836812723961,"present":{"level":"RestartNPU","codes":["xid-74"],"rule":"level","reason":"xid-74 (NVLink error) is RestartNPU"}}},"out":true,"live_seq":9,"outage":{"seq":9,"since":1577836812723961,"reason":"xid-74 (NVLink error) is RestartNPU"},"out_since":1577836812723961,"out_for":["xid-74"]}
repairing	inventory	a	{"key":"a","name":"a","domains":{"leaf":"leaf1"}}
repairing	meta		{"memory":{"guard":{},"checks":{"nodes":["escalated"]}},"key":"","cluster":"repairing","engine":2,"position":19,"clock":1577836813733871,"seq":16,"order":12,"notes":7,"incidents":1}
repairing	fault	a//xid-74	{"memory":{"frequency":{"by_rule":{"repeat-offender":[]}}},"key":"a//xid-74","node":"a","device":"","code":"xid-74","name":"xid-74","newest":1577836812723961,"episode":{"position":16,"opened_at":1577836812723961,"time":1577836812723961,"open_since":1577836812723961,"last_at":1577836812723961,"repeats":0,"causes":[16],"once":true,"levels":[["RestartNPU","level"]],"incident":1,"visible_at":1577836812723961}}
repairing	inventory	awaits-check	{"key":"awaits-check","name":"awaits-check","checks":true}
repairing	node	awaits-check	{"key":"awaits-check","timers":{"check_deadline":{"":[1577840412723961,3]}},"name":"awaits-check","targets":{"":{"standing":2,"unchecked_fault":true,"seq":2,"since":1577836812723961,"present":{"level":null,"codes":[],"rule":"checks","reason":"it awaits a check"}}},"out":true,"check":{"seq":3,"since":1577836812723961,"causes":[11],"codes":[],"reason":"nothing else keeps it out of service"},"live_seq":2,"outage":{"seq":1,"since":1577836812723961,"reason":"xid-54 (auxiliary power) is SeparateNPU"},"out_since":1577836812723961,"out_for":["xid-54"]}
repairing	fault	awaits-check//xid-54	{"memory":{"frequency":{"by_rule":{"repeat-offender":[[1577836812723961,10]]}}},"key":"awaits-check//xid-54","timers":{"forget_fault":{"":[1580428812723961,2]}},"node":"awaits-check","device":"","code":"xid-54","name":"xid-54","newest":1577836812723961,"closed_at":1577836812723961,"closed_by":"recover"}
repairing	inventory	b	{"key":"b","name":"b","domains":{"leaf":"leaf1"}}
repairing	inventory	c	{"key":"c","name":"c","domains":{"leaf":"leaf1"}}
repairing	inventory	escalated	{"key":"escalated","name":"escalated","checks":true}
repairing	node	escalated	{"key":"escalated","name":"escalated","targets":{"":{"wanted":2,"automatic":2,"standing":2,"quarantines":{"checks":{"order":7,"level":"PreSeparateNPU","reason":"the check could not run","since":1577836812723961,"causes":[13,14]}},"unchecked_fault":true,"escalation":{"seq":7,"since":1577836812723961,"causes":[13,14],"codes":[],"reason":"the check could not run"},"seq":5,"since":1577836812723961}},"out":true,"live_seq":5,"outage":{"seq":4,"since":1577836812723961,"reason":"xid-54 (auxiliary power) is SeparateNPU"},"out_since":1577836812723961,"out_for":["checks","xid-54"]}
repairing	fault	escalated//xid-54	{"memory":{"frequency":{"by_rule":{"repeat-offender":[[1577836812723961,12]]}}},"key":"escalated//xid-54","timers":{"forget_fault":{"":[1580428812723961,5]}},"node":"escalated","device":"","code":"xid-54","name":"xid-54","newest":1577836812723961,"closed_at":1577836812723961,"closed_by":"recover"}
repairing	inventory	in-window	{"key":"in-window","name":"in-window","checks":true}
repairing	node	in-window	{"key":"in-window","name":"in-window","targets":{"":{"standing":2,"holds":{"window work":{"position":15,"name":"window work","standing":2,"since":1577836812723961,"until":4688236812723961,"actor":"admin","window":"work","reason":"synthetic"}},"unchecked_hold":true,"seq":8,"since":1577836812723961,"present":{"level":null,"codes":[],"rule":"window","reason":"window work: synthetic"}}},"live_seq":8,"outage":{"seq":8,"since":1577836812723961,"reason":"window work: synthetic"},"out_since":1577836812723961}
repairing	node	b	{"memory":{"incidents":{"numbers":[1]}},"key":"b","name":"b","targets":{"":{"wanted":3,"automatic":3,"standing":3,"seq":11,"since":1577836812723961,"present":{"level":"RestartNPU","codes":["xid-74"],"rule":"level","reason":"xid-74 (NVLink error) is RestartNPU"}}},"out":true,"live_seq":11,"outage":{"seq":11,"since":1577836812723961,"reason":"xid-74 (NVLink error) is RestartNPU"},"out_since":1577836812723961,"out_for":["xid-74"]}
repairing	fault	b//xid-74	{"memory":{"frequency":{"by_rule":{"repeat-offender":[]}}},"key":"b//xid-74","node":"b","device":"","code":"xid-74","name":"xid-74","newest":1577836812723961,"episode":{"position":17,"opened_at":1577836812723961,"time":1577836812723961,"open_since":1577836812723961,"last_at":1577836812723961,"repeats":0,"causes":[17],"once":true,"levels":[["RestartNPU","level"]],"incident":1,"visible_at":1577836812723961}}
repairing	node	c	{"memory":{"incidents":{"numbers":[1]}},"key":"c","name":"c","targets":{"":{"wanted":3,"automatic":3,"standing":3,"seq":13,"since":1577836812723961,"present":{"level":"RestartNPU","codes":["xid-74"],"rule":"level","reason":"xid-74 (NVLink error) is RestartNPU"}}},"out":true,"live_seq":13,"outage":{"seq":13,"since":1577836812723961,"reason":"xid-74 (NVLink error) is RestartNPU"},"out_since":1577836812723961,"out_for":["xid-74"]}
repairing	fault	c//xid-74	{"key":"c//xid-74","node":"c","device":"","code":"xid-74","name":"xid-74","newest":1577836812723961,"episode":{"position":18,"opened_at":1577836812723961,"time":1577836812723961,"open_since":1577836812723961,"last_at":1577836812723961,"repeats":0,"causes":[18],"once":true,"levels":[["RestartNPU","level"]],"incident":1,"visible_at":1577836812723961}}
repairing	onset	leaf=leaf1/xid-74	{"key":"leaf=leaf1/xid-74","timers":{"remove_row":{"":[1577836872723961,11]}},"nodes":{"a":{"at":1577836812723961,"position":16,"last_at":1577836812723961},"b":{"at":1577836812723961,"position":17,"last_at":1577836812723961},"c":{"at":1577836812723961,"position":18,"last_at":1577836812723961}}}
repairing	window	work	{"key":"work","timers":{"end_window":{"":[4688236812723961,8]}},"name":"work","position":15,"start":1577836812723961,"end":4688236812723961,"nodes":["in-window"],"begun":true,"actor":"admin","reason":"synthetic"}
repairing	incident	1	{"key":"1","number":1,"domain":"leaf=leaf1","began_at":1577836812723961,"opened_at":1577836813723961,"last_at":1577836812723961,"causes":[16,17,18],"codes":{"xid-74":"xid-74"},"nodes":{"a":"a","b":"b","c":"c"},"faulty":{"a":true,"b":true,"c":true},"seq":16,"heard":true}
\.
COPY ledger.state_changes (cluster, "position", kinds, keys, fired) FROM stdin;
default	2	policymeta	["", ""]	0
site	3	policymeta	["", ""]	0
site	33	metanodefaultnodefaultnodenodejobplacementimpactsightinginventorynodefaultinventoryinventorynodefaultnodenodefaultfaultonsetnodefaultsilencenodesilencenodefaultfaultinventory	["", "counted", "counted//xid-54", "expiring", "expiring//xid-54", "held", "held-for-an-hour", "llm", "llm", "llm/pod-1", "llm/xid-54", "open", "open", "open/0/xid-54", "pod-0", "pod-1", "pod-1", "pod-1/1/xid-54", "quarantined", "quarantined-for-a-day", "quarantined-for-a-day//worn", "quarantined//xid-54", "rack=r1/xid-54", "repairing", "repairing/0/xid-48", "silenced", "silenced", "silenced-for-an-hour", "silenced-for-an-hour", "silenced-for-an-hour//xid-54", "silenced//xid-54", "spare"]	0
site	34	metajob	["", "llm"]	0
repairing	2	policymeta	["", ""]	0
repairing	3	policymeta	["", ""]	0
repairing	18	gatheringmetainventorynodefaultinventorynodefaultinventorynodefaultinventorynodefaultinventorynodefaultinventorynodeonsetwindow	["", "", "a", "a", "a//xid-74", "awaits-check", "awaits-check", "awaits-check//xid-54", "b", "b", "b//xid-74", "c", "c", "c//xid-74", "escalated", "escalated", "escalated//xid-54", "in-window", "in-window", "leaf=leaf1/xid-74", "work"]	0
repairing	19	gatheringmetaincidentnodefaultnodefaultnodefault	["", "", "1", "a", "a//xid-74", "b", "b//xid-74", "c", "c//xid-74"]	0
\.
COPY ledger.token_revision (revision) FROM stdin;
40c29a64-800d-4ef9-897b-0c1fd15d44ba
\.
COPY ledger.tokens (name, digest, role, cluster, created_at, node, job, expires) FROM stdin;
admin	\\x0df7f818ae923022bc9273fcadedfee22434891fea0bae4f18ce861af13a51e8	admin	\N	2026-12-30 09:54:10.132788+00	\N	\N	\N
\.
COPY ledger.workers (name, engine, seen_at) FROM stdin;
\.
ALTER TABLE ONLY ledger.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY ledger.archived_state
    ADD CONSTRAINT archived_state_pkey PRIMARY KEY (cluster, kind, key);
ALTER TABLE ONLY ledger.archives
    ADD CONSTRAINT archives_pkey PRIMARY KEY (cluster, "position");
ALTER TABLE ONLY ledger.backtests
    ADD CONSTRAINT backtests_pkey PRIMARY KEY (id, number);
ALTER TABLE ONLY ledger.clock
    ADD CONSTRAINT clock_pkey PRIMARY KEY (epoch);
ALTER TABLE ONLY ledger.clusters
    ADD CONSTRAINT clusters_pkey PRIMARY KEY (name);
ALTER TABLE ONLY ledger.decisions
    ADD CONSTRAINT decisions_pkey PRIMARY KEY (cluster, seq);
ALTER TABLE ONLY ledger.entry_keys
    ADD CONSTRAINT entry_keys_pkey PRIMARY KEY (key);
ALTER TABLE ONLY ledger.faults
    ADD CONSTRAINT faults_pkey PRIMARY KEY (cluster, "position");
ALTER TABLE ONLY ledger.folds
    ADD CONSTRAINT folds_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY ledger.gpu_counts
    ADD CONSTRAINT gpu_counts_pkey PRIMARY KEY (cluster, seq);
ALTER TABLE ONLY ledger.heartbeats
    ADD CONSTRAINT heartbeats_pkey PRIMARY KEY (cluster, node_key);
ALTER TABLE ONLY ledger.incidents
    ADD CONSTRAINT incidents_pkey PRIMARY KEY (cluster, incident);
ALTER TABLE ONLY ledger.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (cluster, "position");
ALTER TABLE ONLY ledger.log
    ADD CONSTRAINT log_pkey PRIMARY KEY (cluster, "position");
ALTER TABLE ONLY ledger.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (cluster, number);
ALTER TABLE ONLY ledger.outages
    ADD CONSTRAINT outages_pkey PRIMARY KEY (cluster, started_seq);
ALTER TABLE ONLY ledger.recoveries
    ADD CONSTRAINT recoveries_pkey PRIMARY KEY (cluster, job_position, recovery);
ALTER TABLE ONLY ledger.repairs
    ADD CONSTRAINT repairs_pkey PRIMARY KEY (cluster, seq);
ALTER TABLE ONLY ledger.sealed_blocks
    ADD CONSTRAINT sealed_blocks_pkey PRIMARY KEY (cluster, until);
ALTER TABLE ONLY ledger.sealed_state
    ADD CONSTRAINT sealed_state_pkey PRIMARY KEY (cluster, "position", kind, key);
ALTER TABLE ONLY ledger.seals
    ADD CONSTRAINT seals_pkey PRIMARY KEY (cluster, "position");
ALTER TABLE ONLY ledger.state_changes
    ADD CONSTRAINT state_changes_pkey PRIMARY KEY (cluster, "position", fired);
ALTER TABLE ONLY ledger.state
    ADD CONSTRAINT state_pkey PRIMARY KEY (cluster, kind, key);
ALTER TABLE ONLY ledger.token_revision
    ADD CONSTRAINT token_revision_pkey PRIMARY KEY (revision);
ALTER TABLE ONLY ledger.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (name);
ALTER TABLE ONLY ledger.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (name);
CREATE INDEX decisions_by_node ON ledger.decisions USING btree (cluster, node_key, seq) WHERE (node_key IS NOT NULL);
CREATE INDEX decisions_by_position ON ledger.decisions USING btree (cluster, "position");
CREATE INDEX decisions_in_shadow ON ledger.decisions USING btree (cluster, seq) WHERE shadow;
CREATE INDEX decisions_resync ON ledger.decisions USING btree (cluster, seq) WHERE (action = 'resync'::text);
CREATE INDEX entry_keys_by_age ON ledger.entry_keys USING brin (at);
CREATE INDEX faults_by_node ON ledger.faults USING btree (cluster, node_key, "position");
CREATE INDEX log_by_type ON ledger.log USING btree (cluster, type, "position") WHERE (type <> 'report'::text);
CREATE INDEX notes_by_node ON ledger.notes USING btree (cluster, node_key, number) WHERE (node_key IS NOT NULL);
CREATE INDEX outages_by_node ON ledger.outages USING btree (cluster, node_key, started_seq);
CREATE INDEX recoveries_by_job ON ledger.recoveries USING btree (cluster, lower(job), job_position, recovery);
CREATE INDEX repairs_by_node ON ledger.repairs USING btree (cluster, node_key, seq);
CREATE INDEX sealed_blocks_to_digest ON ledger.sealed_blocks USING btree (cluster, until) WHERE (decisions_digest IS NULL);
CREATE UNIQUE INDEX tokens_by_digest ON ledger.tokens USING btree (digest);
CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ledger.decisions FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON ledger.log FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_change();
CREATE TRIGGER only_archive_deletes BEFORE DELETE ON ledger.log FOR EACH STATEMENT WHEN ((current_setting('faultledger.archiving'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION ledger.refuse_change();
CREATE TRIGGER only_archived_entries AFTER DELETE ON ledger.log REFERENCING OLD TABLE AS deleted FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_unarchived();
CREATE TRIGGER revise AFTER DELETE OR UPDATE OR TRUNCATE ON ledger.tokens FOR EACH STATEMENT EXECUTE FUNCTION ledger.revise_tokens();
GRANT USAGE ON SCHEMA audit TO faultledger_audit;
GRANT SELECT ON TABLE audit.decisions TO faultledger_audit;
GRANT SELECT ON TABLE audit.standing_history TO faultledger_audit;
GRANT SELECT ON TABLE audit.clusters TO faultledger_audit;
GRANT SELECT ON TABLE audit.outages TO faultledger_audit;
GRANT SELECT ON TABLE audit.code_reliability TO faultledger_audit;
GRANT SELECT ON TABLE audit.entries TO faultledger_audit;
GRANT SELECT ON TABLE audit.faults TO faultledger_audit;
GRANT SELECT ON TABLE audit.incidents TO faultledger_audit;
GRANT SELECT ON TABLE audit.jobs TO faultledger_audit;
GRANT SELECT ON TABLE audit.losses TO faultledger_audit;
GRANT SELECT ON TABLE audit.node_reliability TO faultledger_audit;
GRANT SELECT ON TABLE audit.notes TO faultledger_audit;
GRANT SELECT ON TABLE audit.recoveries TO faultledger_audit;
GRANT SELECT ON TABLE audit.repairs TO faultledger_audit;
GRANT SELECT ON TABLE audit.reports TO faultledger_audit;
GRANT SELECT ON TABLE audit.returns TO faultledger_audit;
GRANT SELECT ON TABLE audit.standings TO faultledger_audit;
