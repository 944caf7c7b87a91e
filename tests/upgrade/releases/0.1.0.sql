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
    IF p_repeats OR EXISTS (SELECT FROM ledger.entry_keys WHERE key = ANY (p_keys)) THEN
        o_outcomes := ledger.judge_keys(p_keys, p_digests);
        SELECT coalesce(array_agg(type ORDER BY n), '{}'), array_agg(entry ORDER BY n),
               array_agg(key ORDER BY n), array_agg(digest ORDER BY n)
        INTO p_types, v_entries, p_keys, p_digests
        FROM unnest(p_types, v_entries, p_keys, p_digests, string_to_array(o_outcomes, NULL))
             WITH ORDINALITY AS given (type, entry, key, digest, outcome, n)
        WHERE outcome = 'a';
    END IF;
    o_position := c.position + cardinality(p_types);
    IF cardinality(p_types) = 0 AND cardinality(v_own) = 0 THEN
        RETURN;
    END IF;
    INSERT INTO ledger.entry_keys (key, digest, at)
    SELECT key, digest, c.at FROM (SELECT unnest(p_keys) AS key, unnest(p_digests) AS digest) given
    WHERE key IS NOT NULL;
    INSERT INTO ledger.log (cluster, position, at, type, entry, checksum)
    SELECT p_cluster, n, c.at, type, entry, ledger.checksum(n, c.at, entry)
    FROM (SELECT generate_series(c.position + 1, o_position) AS n, unnest(p_types) AS type, unnest(v_entries) AS entry) given;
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
    publish_problem text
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
CREATE FUNCTION ledger.store_records(p_cluster text, p_records jsonb) RETURNS void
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
CREATE FUNCTION ledger.store_state(p_cluster text, p_kinds text, p_keys jsonb, p_values text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    v_gone record;
BEGIN
    FOR v_gone IN
        WITH given AS (
            SELECT unnest(string_to_array(p_kinds, E'\x1e')) AS kind, jsonb_array_elements_text(p_keys) AS key,
                   unnest(string_to_array(p_values, E'\x1e', '')) AS value
        ), stored AS (
            INSERT INTO ledger.state (cluster, kind, key, value)
            SELECT p_cluster, kind, key, value FROM given WHERE value IS NOT NULL
            ON CONFLICT (cluster, kind, key) DO UPDATE SET value = excluded.value
        )
        SELECT kind, key FROM given WHERE value IS NULL
    LOOP
        -- One by one, since a join might be planned as a scan of the cluster's whole state.
        DELETE FROM ledger.state WHERE cluster = p_cluster AND kind = v_gone.kind AND key = v_gone.key;
    END LOOP;
END $$;
CREATE FUNCTION ledger.to_micros(moment timestamp with time zone) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT (extract(epoch FROM moment) * 1000000)::bigint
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
    checksum bigint NOT NULL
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
    (l.entry)::jsonb AS entry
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
    recoveries integer NOT NULL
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
    jobs.recoveries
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
    job text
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
CREATE VIEW audit.standings AS
 SELECT standing_history.cluster,
    standing_history.node,
    standing_history.node_key,
    standing_history.device,
    standing_history.action,
    standing_history.wanted,
    standing_history.level,
    standing_history.codes,
    standing_history.rule,
    standing_history.reason,
    standing_history.seq,
    standing_history.since
   FROM audit.standing_history
  WHERE ((standing_history.until IS NULL) AND (standing_history.action <> 'release'::text));
COMMENT ON VIEW audit.standings IS 'A row for each target whose live standing is not release. For the past, see standings_at(time).';
COMMENT ON COLUMN audit.standings.cluster IS 'The cluster''s name.';
COMMENT ON COLUMN audit.standings.node IS 'The node''s name, as the inventory spells it, else as first reported.';
COMMENT ON COLUMN audit.standings.node_key IS 'The node''s name in lower case. Filter and join on this: it is indexed.';
COMMENT ON COLUMN audit.standings.device IS 'The device''s id; null for the whole node.';
COMMENT ON COLUMN audit.standings.action IS 'degrade, cordon or isolate.';
COMMENT ON COLUMN audit.standings.wanted IS 'The standing that the guard held back, if any.';
COMMENT ON COLUMN audit.standings.level IS 'The fault level behind the decision.';
COMMENT ON COLUMN audit.standings.codes IS 'The fault codes behind it.';
COMMENT ON COLUMN audit.standings.rule IS 'What set the outcome: level, a frequency rule''s name, hold, self_heal, repair and so on.';
COMMENT ON COLUMN audit.standings.reason IS 'Why, in words.';
COMMENT ON COLUMN audit.standings.seq IS 'The decision''s number within its cluster.';
COMMENT ON COLUMN audit.standings.since IS 'When the target got this standing.';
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
CREATE TABLE ledger.state_changes (
    cluster text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    kinds text NOT NULL,
    keys jsonb NOT NULL
);
CREATE TABLE ledger.tokens (
    name text NOT NULL COLLATE pg_catalog."C",
    digest bytea NOT NULL,
    role text NOT NULL,
    cluster text COLLATE pg_catalog."C",
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE ledger.workers (
    name text NOT NULL COLLATE pg_catalog."C",
    engine integer NOT NULL,
    seen_at timestamp with time zone NOT NULL
);
COPY ledger.alembic_version (version_num) FROM stdin;
0002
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
default	f	2026-12-25 14:34:50.225707+00	2	2020-01-01 00:00:00.097625+00	0	f	\N	00:00:00
site	f	2026-12-25 14:34:52.14277+00	34	2020-01-01 00:00:13.017001+00	0	f	2020-01-01 00:00:02.074147+00	00:00:00
\.
COPY ledger.decisions (cluster, seq, at, "position", by_timer, shadow, action, node_key, decision) FROM stdin;
site	1	2020-01-01 00:00:03.011393+00	8	f	f	isolate	open	{"id":"site:1","seq":1,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"open","device":"0","node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"],"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[8],"policy":2}
site	2	2020-01-01 00:00:03.011393+00	9	f	f	isolate	expiring	{"id":"site:2","seq":2,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"expiring","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"],"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[9],"policy":2}
site	3	2020-01-01 00:00:03.011393+00	10	f	f	isolate	repairing	{"id":"site:3","seq":3,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"repairing","device":"0","node_action":"isolate","previous":"release","level":"RestartNPU","codes":["xid-48"],"rule":"level","reason":"xid-48 (double-bit ECC error) is RestartNPU","causes":[10],"policy":2}
site	4	2020-01-01 00:00:03.011393+00	10	f	f	repair	repairing	{"id":"site:4","seq":4,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"repair","node":"repairing","device":"0","node_action":"isolate","method":"reset","level":"RestartNPU","codes":["xid-48"],"rule":"level","reason":"xid-48 (double-bit ECC error) is RestartNPU","causes":[10],"policy":2}
site	5	2020-01-01 00:00:03.011393+00	11	f	f	isolate	counted	{"id":"site:5","seq":5,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"counted","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"],"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[11],"policy":2}
site	6	2020-01-01 00:00:03.011393+00	12	f	f	release	counted	{"id":"site:6","seq":6,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"release","node":"counted","device":null,"node_action":"release","previous":"isolate","level":null,"codes":[],"rule":"recover","reason":"xid-54 recovered","causes":[11,12],"policy":2}
site	7	2020-01-01 00:00:03.011393+00	13	f	f	isolate	counted	{"id":"site:7","seq":7,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"counted","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"],"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[13],"policy":2}
site	8	2020-01-01 00:00:03.011393+00	14	f	f	release	counted	{"id":"site:8","seq":8,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"release","node":"counted","device":null,"node_action":"release","previous":"isolate","level":null,"codes":[],"rule":"recover","reason":"xid-54 recovered","causes":[13,14],"policy":2}
site	9	2020-01-01 00:00:03.011393+00	15	f	f	isolate	quarantined	{"id":"site:9","seq":9,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"quarantined","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"],"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[15],"policy":2}
site	10	2020-01-01 00:00:03.011393+00	16	f	f	release	quarantined	{"id":"site:10","seq":10,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"release","node":"quarantined","device":null,"node_action":"release","previous":"isolate","level":null,"codes":[],"rule":"recover","reason":"xid-54 recovered","causes":[15,16],"policy":2}
site	11	2020-01-01 00:00:03.011393+00	17	f	f	isolate	quarantined	{"id":"site:11","seq":11,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"quarantined","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"],"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[17],"policy":2}
site	12	2020-01-01 00:00:03.011393+00	18	f	f	release	quarantined	{"id":"site:12","seq":12,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"release","node":"quarantined","device":null,"node_action":"release","previous":"isolate","level":null,"codes":[],"rule":"recover","reason":"xid-54 recovered","causes":[17,18],"policy":2}
site	13	2020-01-01 00:00:03.011393+00	19	f	f	isolate	quarantined	{"id":"site:13","seq":13,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"quarantined","device":null,"node_action":"isolate","previous":"release","level":"ManuallySeparateNPU","codes":["xid-54"],"rule":"for-good","reason":"xid-54 opened 3 times within 36000d","causes":[15,17,19],"policy":2}
site	14	2020-01-01 00:00:03.011393+00	21	f	f	isolate	quarantined-for-a-day	{"id":"site:14","seq":14,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"quarantined-for-a-day","device":null,"node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["worn"],"rule":"level","reason":"worn is SeparateNPU","causes":[21],"policy":2}
site	15	2020-01-01 00:00:03.011393+00	22	f	f	release	quarantined-for-a-day	{"id":"site:15","seq":15,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"release","node":"quarantined-for-a-day","device":null,"node_action":"release","previous":"isolate","level":null,"codes":[],"rule":"recover","reason":"worn recovered","causes":[21,22],"policy":2}
site	16	2020-01-01 00:00:03.011393+00	23	f	f	isolate	quarantined-for-a-day	{"id":"site:16","seq":16,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"quarantined-for-a-day","device":null,"node_action":"isolate","previous":"release","level":"ManuallySeparateNPU","codes":["worn"],"rule":"for-a-day","reason":"worn opened 2 times within 60m","causes":[21,23],"policy":2}
site	17	2020-01-01 00:00:03.011393+00	25	f	f	cordon	held	{"id":"site:17","seq":17,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"cordon","node":"held","device":null,"node_action":"cordon","previous":"release","level":null,"codes":[],"rule":"hold","reason":"hold 'held': synthetic","causes":[25],"actor":"admin","policy":2}
site	18	2020-01-01 00:00:03.011393+00	26	f	f	cordon	held-for-an-hour	{"id":"site:18","seq":18,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"cordon","node":"held-for-an-hour","device":null,"node_action":"cordon","previous":"release","level":null,"codes":[],"rule":"hold","reason":"hold 'held-for-an-hour': synthetic","causes":[26],"actor":"admin","policy":2}
site	19	2020-01-01 00:00:03.011393+00	32	f	f	isolate	pod-1	{"id":"site:19","seq":19,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"isolate","node":"pod-1","device":"1","node_action":"isolate","previous":"release","level":"SeparateNPU","codes":["xid-54"],"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[32],"policy":2}
site	20	2020-01-01 00:00:03.011393+00	32	f	f	stop_train	\N	{"id":"site:20","seq":20,"cluster":"site","time":"2020-01-01T00:00:03.011393Z","action":"stop_train","job":"llm","recovery":1,"ranks":[3],"nodes":["pod-1"],"level":"SeparateNPU","codes":["xid-54"],"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[32],"policy":2}
site	21	2020-01-01 00:00:13.011393+00	34	t	f	global_fault	\N	{"id":"site:21","seq":21,"cluster":"site","time":"2020-01-01T00:00:13.011393Z","action":"global_fault","job":"llm","recovery":1,"ranks":[3],"nodes":["pod-1"],"level":"SeparateNPU","codes":["xid-54"],"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[32],"policy":2}
\.
COPY ledger.entry_keys (key, digest, at) FROM stdin;
6eb47693-a0b4-99c7-37e2-2985b89470e5	7291541741502463787	2020-01-01 00:00:03.011393+00
\.
COPY ledger.faults (cluster, "position", state_key, node_key, node, device, code, level, hardware, opened_at, visible_at, closed_at, closed_by, repeats, hidden_by, counted) FROM stdin;
site	8	open/0/xid-54	open	open	0	xid-54	SeparateNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	\N	\N	0	\N	for-good: 1 of 3 within 36000d
site	9	expiring//xid-54	expiring	expiring	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	\N	\N	0	\N	for-good: 1 of 3 within 36000d
site	10	repairing/0/xid-48	repairing	repairing	0	xid-48	RestartNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	\N	\N	0	\N	\N
site	11	counted//xid-54	counted	counted	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	recover	0	\N	for-good: 1 of 3 within 36000d
site	13	counted//xid-54	counted	counted	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	recover	0	\N	for-good: 2 of 3 within 36000d
site	15	quarantined//xid-54	quarantined	quarantined	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	recover	0	\N	for-good: 1 of 3 within 36000d
site	17	quarantined//xid-54	quarantined	quarantined	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	recover	0	\N	for-good: 2 of 3 within 36000d
site	19	quarantined//xid-54	quarantined	quarantined	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	recover	0	\N	for-good: 3 of 3 within 36000d
site	21	quarantined-for-a-day//worn	quarantined-for-a-day	quarantined-for-a-day	\N	worn	SeparateNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	recover	0	\N	for-a-day: 1 of 2 within 60m
site	23	quarantined-for-a-day//worn	quarantined-for-a-day	quarantined-for-a-day	\N	worn	SeparateNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	recover	0	\N	for-a-day: 2 of 2 within 60m
site	29	silenced//xid-54	silenced	silenced	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:03.011393+00	\N	\N	\N	0	silence	\N
site	30	silenced-for-an-hour//xid-54	silenced-for-an-hour	silenced-for-an-hour	\N	xid-54	SeparateNPU	t	2020-01-01 00:00:03.011393+00	\N	\N	\N	0	silence	\N
site	32	pod-1/1/xid-54	pod-1	pod-1	1	xid-54	SeparateNPU	t	2020-01-01 00:00:03.011393+00	2020-01-01 00:00:03.011393+00	\N	\N	0	\N	\N
\.
COPY ledger.folds (cluster, epoch, "position", at, engine, next_due, decided, last_live, last_shadow, published, pruned, healthy_at, leased_to, leased_until, fold_problem, publish_problem) FROM stdin;
default	07810d62-2f61-4880-b25f-0013ee2d3b99	2	2020-01-01 00:00:00.097625+00	1	\N	0	0	0	0	0	2020-01-01 00:00:13.013556+00	\N	2026-12-25 14:34:56.056947+00	\N	\N
site	198f23d4-3637-4e46-8368-152f809e1f2d	34	2020-01-01 00:00:13.017001+00	1	2020-01-01 00:00:33.011393+00	21	21	0	21	0	2020-01-01 00:00:13.013556+00	\N	2026-12-25 14:35:06.151283+00	\N	\N
\.
COPY ledger.jobs (cluster, "position", job, started_at, ended_at, state, health, pods, ranks, faulty_ranks, faulty_nodes, recoveries) FROM stdin;
site	31	llm	2020-01-01 00:00:03.011393+00	\N	recovering	UnHealthy	2	4	{3}	{pod-1}	1
\.
COPY ledger.log (cluster, "position", at, type, entry, checksum) FROM stdin;
default	1	2020-01-01 00:00:00.097625+00	engine	{"type":"engine","version":1,"cluster":"default"}	3829207659204086205
default	2	2020-01-01 00:00:00.097625+00	policy	{"type":"policy","policy":{},"defaults":{"unknown_level":"SubHealthFault","self_heal":"60s","software_window":"30s","probation":"0s","repair_timeout":null,"shadow":false,"guard":{"max_share":0.1},"codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-43":{"level":"NotHandleFault","ttl":"180s"},"xid-45":{"level":"NotHandleFault","ttl":"180s"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-92":{"level":"NotHandleFault","ttl":"180s"},"xid-121":{"level":"NotHandleFault","ttl":"180s"},"xid-137":{"level":"NotHandleFault","ttl":"180s"},"xid-157":{"level":"NotHandleFault","ttl":"180s"},"xid-46":{"level":"RestartNPU"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","description":"row remap failed"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU"},"xid-155":{"level":"RestartNPU"},"xid-156":{"level":"RestartNPU"},"xid-158":{"level":"RestartNPU"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"}},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}]}}	-7647381416902468631
site	1	2020-01-01 00:00:02.015657+00	engine	{"type":"engine","version":1,"cluster":"site"}	-3088455736835220228
site	2	2020-01-01 00:00:02.015657+00	policy	{"type":"policy","policy":{},"defaults":{"unknown_level":"SubHealthFault","self_heal":"60s","software_window":"30s","probation":"0s","repair_timeout":null,"shadow":false,"guard":{"max_share":0.1},"codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-43":{"level":"NotHandleFault","ttl":"180s"},"xid-45":{"level":"NotHandleFault","ttl":"180s"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-92":{"level":"NotHandleFault","ttl":"180s"},"xid-121":{"level":"NotHandleFault","ttl":"180s"},"xid-137":{"level":"NotHandleFault","ttl":"180s"},"xid-157":{"level":"NotHandleFault","ttl":"180s"},"xid-46":{"level":"RestartNPU"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","description":"row remap failed"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU"},"xid-155":{"level":"RestartNPU"},"xid-156":{"level":"RestartNPU"},"xid-158":{"level":"RestartNPU"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"}},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}]}}	-6977825989973239479
site	3	2020-01-01 00:00:02.074147+00	policy	{"type":"policy","policy":{"guard":null,"repair_timeout":"1h","frequency":[{"name":"for-good","codes":["xid-54"],"times":3,"within":"36000d","release_after":null},{"name":"for-a-day","codes":["worn"],"times":2,"within":"1h","release_after":"24h"}],"codes":{"worn":"SeparateNPU"}},"defaults":{"unknown_level":"SubHealthFault","self_heal":"60s","software_window":"30s","probation":"0s","repair_timeout":null,"shadow":false,"guard":{"max_share":0.1},"codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-43":{"level":"NotHandleFault","ttl":"180s"},"xid-45":{"level":"NotHandleFault","ttl":"180s"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-92":{"level":"NotHandleFault","ttl":"180s"},"xid-121":{"level":"NotHandleFault","ttl":"180s"},"xid-137":{"level":"NotHandleFault","ttl":"180s"},"xid-157":{"level":"NotHandleFault","ttl":"180s"},"xid-46":{"level":"RestartNPU"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","description":"row remap failed"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU"},"xid-155":{"level":"RestartNPU"},"xid-156":{"level":"RestartNPU"},"xid-158":{"level":"RestartNPU"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"}},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}]},"actor":"admin","reason":"test"}	-2684731191352255061
site	4	2020-01-01 00:00:03.011393+00	node	{"type":"node","node":"pod-0","devices":[{"id":"0"},{"id":"1"}],"rack":"r1"}	-4128266229688155135
site	5	2020-01-01 00:00:03.011393+00	node	{"type":"node","node":"pod-1","devices":[{"id":"0"},{"id":"1"}],"rack":"r1"}	3761257785158231772
site	6	2020-01-01 00:00:03.011393+00	node	{"type":"node","node":"spare","devices":[{"id":"0"},{"id":"1"}],"rack":"r1"}	-5737308026101938900
site	7	2020-01-01 00:00:03.011393+00	node	{"type":"node","node":"open","aliases":["open.example.com"],"devices":[{"id":"0"}]}	-2202396745117352243
site	8	2020-01-01 00:00:03.011393+00	report	{"type":"report","id":"1","source":"synthetic","node":"open","code":"xid-54","device":"0"}	-7740740703971207449
site	9	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"expiring","code":"xid-54","ttl":3600.0}	-3115172204676261947
site	10	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"repairing","code":"xid-48","device":"0","assertion":"once"}	4495241819306489181
site	11	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"counted","code":"xid-54"}	7091627496774090646
site	12	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"counted","code":"xid-54","assertion":"recover"}	5013717980538481290
site	13	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"counted","code":"xid-54"}	4333869161774513764
site	14	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"counted","code":"xid-54","assertion":"recover"}	5487194560314300237
site	15	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"quarantined","code":"xid-54"}	3889537435188323976
site	16	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"quarantined","code":"xid-54","assertion":"recover"}	-3537628952020507461
site	17	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"quarantined","code":"xid-54"}	6543235083002578445
site	18	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"quarantined","code":"xid-54","assertion":"recover"}	6336581639126078448
site	19	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"quarantined","code":"xid-54"}	812631424779362308
site	20	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"quarantined","code":"xid-54","assertion":"recover"}	-5633896745679495251
site	21	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"quarantined-for-a-day","code":"worn"}	-8152668057711636795
site	22	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"quarantined-for-a-day","code":"worn","assertion":"recover"}	5318303538357254343
site	23	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"quarantined-for-a-day","code":"worn"}	-7957697888625072460
site	24	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"quarantined-for-a-day","code":"worn","assertion":"recover"}	-8595186458004090899
site	25	2020-01-01 00:00:03.011393+00	hold	{"type":"hold","actor":"admin","reason":"synthetic","node":"held","for":3110400000.0,"name":"held"}	-7645900019557012703
site	26	2020-01-01 00:00:03.011393+00	hold	{"type":"hold","actor":"admin","reason":"synthetic","node":"held-for-an-hour","for":3600.0,"name":"held-for-an-hour"}	-8926777972685121295
site	27	2020-01-01 00:00:03.011393+00	silence	{"type":"silence","actor":"admin","reason":"synthetic","for":3110400000.0,"node":"silenced","name":"silenced"}	8997928655617994678
site	28	2020-01-01 00:00:03.011393+00	silence	{"type":"silence","actor":"admin","reason":"synthetic","for":3600.0,"node":"silenced-for-an-hour","name":"silenced-for-an-hour"}	-3595725797248084583
site	29	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"silenced","code":"xid-54"}	-7128521935662883580
site	30	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"silenced-for-an-hour","code":"xid-54"}	-8271874393501408704
site	31	2020-01-01 00:00:03.011393+00	job	{"type":"job","job":"llm","nodes":[{"node":"pod-0","devices":["0","1"]},{"node":"pod-1","devices":["0","1"]}],"strategies":["recover","dump"],"reschedule":"pod"}	-3903311021972362620
site	32	2020-01-01 00:00:03.011393+00	report	{"type":"report","node":"pod-1","code":"xid-54","device":"1"}	111899805961059699
site	33	2020-01-01 00:00:03.011393+00	agent	{"type":"agent","job":"llm","message":"stopped","recovery":1}	8550657618844579645
site	34	2020-01-01 00:00:13.017001+00	tick	{"type":"tick"}	4667209007665674461
\.
COPY ledger.notes (cluster, number, at, "position", kind, text, node_key, device, code, job) FROM stdin;
site	1	2020-01-01 00:00:03.011393+00	19	quarantine	for-good: xid-54 opened 3 times within 36000d	quarantined	\N	xid-54	\N
site	2	2020-01-01 00:00:03.011393+00	23	quarantine	for-a-day: worn opened 2 times within 60m	quarantined-for-a-day	\N	worn	\N
site	3	2020-01-01 00:00:03.011393+00	29	hidden	it opened during the silence 'silenced', which lasts until 2118-07-26T00:00:03.011393Z	silenced	\N	xid-54	\N
site	4	2020-01-01 00:00:03.011393+00	30	hidden	it opened during the silence 'silenced-for-an-hour', which lasts until 2020-01-01T01:00:03.011393Z	silenced-for-an-hour	\N	xid-54	\N
\.
COPY ledger.outages (cluster, started_seq, node_key, node, started_at, reason, ended_at, ended_seq, ended_by) FROM stdin;
site	1	open	open	2020-01-01 00:00:03.011393+00	xid-54 (auxiliary power) is SeparateNPU	\N	\N	\N
site	2	expiring	expiring	2020-01-01 00:00:03.011393+00	xid-54 (auxiliary power) is SeparateNPU	\N	\N	\N
site	3	repairing	repairing	2020-01-01 00:00:03.011393+00	xid-48 (double-bit ECC error) is RestartNPU	\N	\N	\N
site	5	counted	counted	2020-01-01 00:00:03.011393+00	xid-54 (auxiliary power) is SeparateNPU	2020-01-01 00:00:03.011393+00	6	recover
site	7	counted	counted	2020-01-01 00:00:03.011393+00	xid-54 (auxiliary power) is SeparateNPU	2020-01-01 00:00:03.011393+00	8	recover
site	9	quarantined	quarantined	2020-01-01 00:00:03.011393+00	xid-54 (auxiliary power) is SeparateNPU	2020-01-01 00:00:03.011393+00	10	recover
site	11	quarantined	quarantined	2020-01-01 00:00:03.011393+00	xid-54 (auxiliary power) is SeparateNPU	2020-01-01 00:00:03.011393+00	12	recover
site	13	quarantined	quarantined	2020-01-01 00:00:03.011393+00	xid-54 opened 3 times within 36000d	\N	\N	\N
site	14	quarantined-for-a-day	quarantined-for-a-day	2020-01-01 00:00:03.011393+00	worn is SeparateNPU	2020-01-01 00:00:03.011393+00	15	recover
site	16	quarantined-for-a-day	quarantined-for-a-day	2020-01-01 00:00:03.011393+00	worn opened 2 times within 60m	\N	\N	\N
site	17	held	held	2020-01-01 00:00:03.011393+00	hold 'held': synthetic	\N	\N	\N
site	18	held-for-an-hour	held-for-an-hour	2020-01-01 00:00:03.011393+00	hold 'held-for-an-hour': synthetic	\N	\N	\N
site	19	pod-1	pod-1	2020-01-01 00:00:03.011393+00	xid-54 (auxiliary power) is SeparateNPU	\N	\N	\N
\.
COPY ledger.recoveries (cluster, job_position, recovery, job, kind, hardware, shadow, opened_at, ended_at, outcome, ranks, nodes, codes, steps) FROM stdin;
site	31	1	llm	fault	t	f	2020-01-01 00:00:03.011393+00	\N	\N	{3}	{pod-1}	{xid-54}	[{"seq": 20, "time": "2020-01-01T00:00:03.011393Z", "action": "stop_train", "outcome": "stopped"}, {"seq": 21, "time": "2020-01-01T00:00:13.011393Z", "action": "global_fault"}]
\.
COPY ledger.state (cluster, kind, key, value) FROM stdin;
default	policy		{"key":"","version":1,"user":{},"defaults":{"unknown_level":"SubHealthFault","self_heal":"60s","software_window":"30s","probation":"0s","repair_timeout":null,"shadow":false,"guard":{"max_share":0.1},"codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-43":{"level":"NotHandleFault","ttl":"180s"},"xid-45":{"level":"NotHandleFault","ttl":"180s"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-92":{"level":"NotHandleFault","ttl":"180s"},"xid-121":{"level":"NotHandleFault","ttl":"180s"},"xid-137":{"level":"NotHandleFault","ttl":"180s"},"xid-157":{"level":"NotHandleFault","ttl":"180s"},"xid-46":{"level":"RestartNPU"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","description":"row remap failed"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU"},"xid-155":{"level":"RestartNPU"},"xid-156":{"level":"RestartNPU"},"xid-158":{"level":"RestartNPU"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"}},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}]}}
default	meta		{"key":"","cluster":"default","engine":1,"position":2,"clock":1577836800097625}
site	policy		{"key":"","version":2,"user":{"guard":null,"repair_timeout":"1h","frequency":[{"name":"for-good","codes":["xid-54"],"times":3,"within":"36000d","release_after":null},{"name":"for-a-day","codes":["worn"],"times":2,"within":"1h","release_after":"24h"}],"codes":{"worn":"SeparateNPU"}},"defaults":{"unknown_level":"SubHealthFault","self_heal":"60s","software_window":"30s","probation":"0s","repair_timeout":null,"shadow":false,"guard":{"max_share":0.1},"codes":{"80E01801":{"level":"RestartBusiness","retry":"uce","description":"memory error"},"80C98009":{"level":"RestartRequest","description":"compute core error"},"80CB8009":{"level":"RestartRequest","description":"compute core error"},"40F84E00":{"level":"RestartNPU","description":"card dropped"},"80E18005":{"level":"RestartNPU"},"81078603":{"level":"NotHandleFault","description":"link down"},"8C1F8608":{"level":"NotHandleFault"},"4C1F8608":{"level":"NotHandleFault"},"8C1F8609":{"level":"NotHandleFault"},"8C1F860B":{"level":"NotHandleFault"},"xid-13":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"graphics exception"},"xid-31":{"level":"RestartBusiness","ttl":"180s","application":true,"description":"page fault"},"xid-32":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-68":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-69":{"level":"RestartBusiness","ttl":"180s","application":true},"xid-94":{"level":"RestartBusiness","ttl":"180s","description":"contained memory error"},"xid-43":{"level":"NotHandleFault","ttl":"180s"},"xid-45":{"level":"NotHandleFault","ttl":"180s"},"xid-63":{"level":"NotHandleFault","ttl":"180s","description":"row remapped"},"xid-92":{"level":"NotHandleFault","ttl":"180s"},"xid-121":{"level":"NotHandleFault","ttl":"180s"},"xid-137":{"level":"NotHandleFault","ttl":"180s"},"xid-157":{"level":"NotHandleFault","ttl":"180s"},"xid-46":{"level":"RestartNPU"},"xid-48":{"level":"RestartNPU","description":"double-bit ECC error"},"xid-62":{"level":"RestartNPU"},"xid-64":{"level":"RestartNPU","description":"row remap failed"},"xid-74":{"level":"RestartNPU","description":"NVLink error"},"xid-95":{"level":"RestartNPU","description":"uncontained memory error"},"xid-109":{"level":"RestartNPU","description":"context-switch timeout"},"xid-110":{"level":"RestartNPU"},"xid-119":{"level":"RestartNPU","description":"GSP timeout"},"xid-120":{"level":"RestartNPU","description":"GSP error"},"xid-136":{"level":"RestartNPU"},"xid-140":{"level":"RestartNPU","description":"unrecovered ECC error"},"xid-143":{"level":"RestartNPU"},"xid-155":{"level":"RestartNPU"},"xid-156":{"level":"RestartNPU"},"xid-158":{"level":"RestartNPU"},"xid-79":{"level":"RestartNPU","repair":"reboot","description":"fell off the bus"},"xid-151":{"level":"RestartNPU","repair":"reboot"},"xid-54":{"level":"SeparateNPU","description":"auxiliary power"}},"echo":[{"cause":["80E01801"],"echoes":["80C98009","80CB8009"],"within":"5s"}],"duration":[{"codes":["81078603"],"after":"20s","clear_after":"60s","level":"PreSeparateNPU"}],"relation":[{"trigger":["8C1F860B","8C1F8608","4C1F8608"],"with":["81078603"],"within":"300s","level":"SeparateNPU"},{"trigger":["8C1F8609"],"with":["81078603"],"within":"300s","level":"SubHealthFault"}],"frequency":[{"name":"repeat-offender","codes":["*"],"times":3,"within":"24h","release_after":"48h"}]}}
site	inventory	pod-0	{"key":"pod-0","name":"pod-0","devices":{"0":{"name":"0"},"1":{"name":"1"}},"rack":"r1"}
site	inventory	pod-1	{"key":"pod-1","name":"pod-1","devices":{"0":{"name":"0"},"1":{"name":"1"}},"rack":"r1"}
site	inventory	spare	{"key":"spare","name":"spare","devices":{"0":{"name":"0"},"1":{"name":"1"}},"rack":"r1"}
site	inventory	open	{"key":"open","name":"open","aliases":["open.example.com"],"devices":{"0":{"name":"0"}}}
site	node	open	{"key":"open","name":"open","targets":{"0":{"name":"0","called":3,"automatic":3,"standing":3,"live":3,"seq":1,"since":1577836803011393,"reason":"xid-54 (auxiliary power) is SeparateNPU"}},"out":true,"live_seq":1,"outage":{"seq":1,"since":1577836803011393,"reason":"xid-54 (auxiliary power) is SeparateNPU"}}
site	fault	open/0/xid-54	{"key":"open/0/xid-54","node":"open","device":"0","code":"xid-54","name":"xid-54","newest":1577836803011393,"episode":{"position":8,"opened_at":1577836803011393,"time":1577836803011393,"open_since":1577836803011393,"last_at":1577836803011393,"repeats":0,"causes":[8],"source":"synthetic","levels":[["SeparateNPU","level"]],"visible_at":1577836803011393,"counted":"for-good: 1 of 3 within 36000d"},"counts":{"for-good":[[1577836803011393,8]]}}
site	node	expiring	{"key":"expiring","name":"expiring","targets":{"":{"called":3,"automatic":3,"standing":3,"live":3,"seq":2,"since":1577836803011393,"reason":"xid-54 (auxiliary power) is SeparateNPU"}},"out":true,"stranger":true,"live_seq":2,"outage":{"seq":2,"since":1577836803011393,"reason":"xid-54 (auxiliary power) is SeparateNPU"}}
site	silence	silenced	{"key":"silenced","timers":{"end":[4688236803011393,15]},"name":"silenced","start":1577836803011393,"end":4688236803011393,"node":"silenced","actor":"admin","reason":"synthetic"}
site	silence	silenced-for-an-hour	{"key":"silenced-for-an-hour","timers":{"end":[1577840403011393,16]},"name":"silenced-for-an-hour","start":1577836803011393,"end":1577840403011393,"node":"silenced-for-an-hour","actor":"admin","reason":"synthetic"}
site	meta		{"key":"","cluster":"site","engine":1,"position":34,"clock":1577836813017001,"seq":21,"order":21,"notes":4}
site	fault	expiring//xid-54	{"key":"expiring//xid-54","timers":{"expire":[1577840403011393,1]},"node":"expiring","device":"","code":"xid-54","name":"xid-54","newest":1577836803011393,"episode":{"position":9,"opened_at":1577836803011393,"time":1577836803011393,"open_since":1577836803011393,"last_at":1577836803011393,"repeats":0,"causes":[9],"reported_ttl":3600000000,"ttl":3600000000,"levels":[["SeparateNPU","level"]],"visible_at":1577836803011393,"counted":"for-good: 1 of 3 within 36000d"},"counts":{"for-good":[[1577836803011393,9]]}}
site	node	repairing	{"key":"repairing","timers":{"deadline:4":[1577840403011393,2]},"name":"repairing","targets":{"0":{"name":"0","called":3,"automatic":3,"standing":3,"live":3,"seq":3,"since":1577836803011393,"reason":"xid-48 (double-bit ECC error) is RestartNPU"}},"out":true,"stranger":true,"repairs":{"0":{"seq":4,"since":1577836803011393,"causes":[10],"codes":["xid-48"]}},"live_seq":3,"outage":{"seq":3,"since":1577836803011393,"reason":"xid-48 (double-bit ECC error) is RestartNPU"}}
site	fault	repairing/0/xid-48	{"key":"repairing/0/xid-48","node":"repairing","device":"0","code":"xid-48","name":"xid-48","newest":1577836803011393,"episode":{"position":10,"opened_at":1577836803011393,"time":1577836803011393,"open_since":1577836803011393,"last_at":1577836803011393,"repeats":0,"causes":[10],"once":true,"levels":[["RestartNPU","level"]],"visible_at":1577836803011393}}
site	node	counted	{"key":"counted","name":"counted","targets":{"":{"seq":8,"since":1577836803011393,"reason":"xid-54 recovered"}},"live_seq":8}
site	fault	counted//xid-54	{"key":"counted//xid-54","timers":{"forget":[4688236803011393,4]},"node":"counted","device":"","code":"xid-54","name":"xid-54","newest":1577836803011393,"closed_at":1577836803011393,"closed_by":"recover","counts":{"for-good":[[1577836803011393,11],[1577836803011393,13]]}}
site	node	quarantined	{"key":"quarantined","name":"quarantined","targets":{"":{"called":3,"automatic":3,"standing":3,"live":3,"seq":13,"since":1577836803011393,"reason":"xid-54 opened 3 times within 36000d"}},"out":true,"live_seq":13,"outage":{"seq":13,"since":1577836803011393,"reason":"xid-54 opened 3 times within 36000d"}}
site	fault	quarantined//xid-54	{"key":"quarantined//xid-54","timers":{"forget":[1580428803011393,8]},"node":"quarantined","device":"","code":"xid-54","name":"xid-54","newest":1577836803011393,"closed_at":1577836803011393,"closed_by":"recover","quarantines":{"for-good":{"order":7,"level":"ManuallySeparateNPU","reason":"xid-54 opened 3 times within 36000d","since":1577836803011393,"causes":[15,17,19]}}}
site	node	quarantined-for-a-day	{"key":"quarantined-for-a-day","name":"quarantined-for-a-day","targets":{"":{"called":3,"automatic":3,"standing":3,"live":3,"seq":16,"since":1577836803011393,"reason":"worn opened 2 times within 60m"}},"out":true,"live_seq":16,"outage":{"seq":16,"since":1577836803011393,"reason":"worn opened 2 times within 60m"}}
site	fault	quarantined-for-a-day//worn	{"key":"quarantined-for-a-day//worn","timers":{"forget":[1580428803011393,11],"lift:for-a-day":[1577923203011393,12]},"node":"quarantined-for-a-day","device":"","code":"worn","name":"worn","newest":1577836803011393,"closed_at":1577836803011393,"closed_by":"recover","quarantines":{"for-a-day":{"order":10,"level":"ManuallySeparateNPU","reason":"worn opened 2 times within 60m","since":1577836803011393,"causes":[21,23],"release_after":86400000000}}}
site	node	held	{"key":"held","timers":{"hold:25":[4688236803011393,13]},"name":"held","targets":{"":{"standing":2,"live":2,"holds":{"held":{"position":25,"name":"held","standing":2,"since":1577836803011393,"until":4688236803011393,"actor":"admin","reason":"synthetic"}},"seq":17,"since":1577836803011393,"reason":"hold 'held': synthetic"}},"live_seq":17,"outage":{"seq":17,"since":1577836803011393,"reason":"hold 'held': synthetic"}}
site	node	held-for-an-hour	{"key":"held-for-an-hour","timers":{"hold:26":[1577840403011393,14]},"name":"held-for-an-hour","targets":{"":{"standing":2,"live":2,"holds":{"held-for-an-hour":{"position":26,"name":"held-for-an-hour","standing":2,"since":1577836803011393,"until":1577840403011393,"actor":"admin","reason":"synthetic"}},"seq":18,"since":1577836803011393,"reason":"hold 'held-for-an-hour': synthetic"}},"live_seq":18,"outage":{"seq":18,"since":1577836803011393,"reason":"hold 'held-for-an-hour': synthetic"}}
site	node	silenced	{"key":"silenced","name":"silenced","targets":{"":{}},"stranger":true}
site	fault	silenced//xid-54	{"key":"silenced//xid-54","node":"silenced","device":"","code":"xid-54","name":"xid-54","newest":1577836803011393,"episode":{"position":29,"opened_at":1577836803011393,"time":1577836803011393,"open_since":1577836803011393,"last_at":1577836803011393,"repeats":0,"causes":[29],"levels":[["SeparateNPU","level"]],"hiding":"silence","hidden_by":"silence","silences":["silenced"]}}
site	node	silenced-for-an-hour	{"key":"silenced-for-an-hour","name":"silenced-for-an-hour","targets":{"":{}},"stranger":true}
site	fault	silenced-for-an-hour//xid-54	{"key":"silenced-for-an-hour//xid-54","node":"silenced-for-an-hour","device":"","code":"xid-54","name":"xid-54","newest":1577836803011393,"episode":{"position":30,"opened_at":1577836803011393,"time":1577836803011393,"open_since":1577836803011393,"last_at":1577836803011393,"repeats":0,"causes":[30],"levels":[["SeparateNPU","level"]],"hiding":"silence","hidden_by":"silence","silences":["silenced-for-an-hour"]}}
site	placement	llm	{"key":"llm","pods":[{"index":0,"node":"pod-0","name":"pod-0","first_rank":0,"devices":["0","1"]},{"index":1,"node":"pod-1","name":"pod-1","first_rank":2,"devices":["0","1"]}]}
site	node	pod-1	{"key":"pod-1","name":"pod-1","targets":{"1":{"name":"1","called":3,"automatic":3,"standing":3,"live":3,"seq":19,"since":1577836803011393,"reason":"xid-54 (auxiliary power) is SeparateNPU"}},"out":true,"live_seq":19,"outage":{"seq":19,"since":1577836803011393,"reason":"xid-54 (auxiliary power) is SeparateNPU"}}
site	fault	pod-1/1/xid-54	{"key":"pod-1/1/xid-54","timers":{"judge:32":[1577836833011393,17]},"node":"pod-1","device":"1","code":"xid-54","name":"xid-54","newest":1577836803011393,"episode":{"position":32,"opened_at":1577836803011393,"time":1577836803011393,"open_since":1577836803011393,"last_at":1577836803011393,"repeats":0,"causes":[32],"levels":[["SeparateNPU","level"]],"jobs":["llm"],"visible_at":1577836803011393},"pending":[{"position":32,"time":1577836803011393,"window_start":1577836773011393,"jobs":["llm"],"rules":["for-good"]}]}
site	sighting	llm/xid-54	{"key":"llm/xid-54","timers":{"forget":[1577836833011393,18]},"target":"pod-1/1/xid-54","at":1577836803011393}
site	impact	llm/pod-1	{"key":"llm/pod-1","job":"llm","node":"pod-1","troubles":[{"origin":"fault:32","pod":1,"ranks":[3],"level":"SeparateNPU","rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[32],"code":"xid-54","isolates":true}],"handled":["fault:32 degrades","fault:32 interrupts","fault:32 isolates"]}
site	job	llm	{"key":"llm","timers":{"deadline:agent_late":[1577837713011393,21]},"name":"llm","position":31,"started_at":1577836803011393,"settings":{"strategies":["recover","dump"],"reschedule":"pod","sub_health":"ignore","wait_reschedule":270000000,"crash_retries":3},"state":"choosing","recoveries":1,"recovery":{"number":1,"kind":"fault","opened_at":1577836803011393,"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","pods":{"1":{"node":"pod-1","name":"pod-1","size":2,"whole":false,"ranks":[3]}},"codes":["xid-54"],"causes":[32],"level":"SeparateNPU","hardware_level":"SeparateNPU","retry_kinds":["normal"],"steps":[{"time":"2020-01-01T00:00:03.011393Z","action":"stop_train","seq":20,"outcome":"stopped"},{"time":"2020-01-01T00:00:13.011393Z","action":"global_fault","seq":21}],"awaiting":[{"id":"site:21","seq":21,"cluster":"site","time":"2020-01-01T00:00:13.011393Z","action":"global_fault","job":"llm","recovery":1,"ranks":[3],"nodes":["pod-1"],"level":"SeparateNPU","codes":["xid-54"],"rule":"level","reason":"xid-54 (auxiliary power) is SeparateNPU","causes":[32],"policy":2}]}}
\.
COPY ledger.state_changes (cluster, "position", kinds, keys) FROM stdin;
default	2	policymeta	["", ""]
site	3	policymeta	["", ""]
site	33	inventoryinventoryinventoryinventorynodefaultnodefaultnodefaultnodefaultnodefaultnodefaultnodenodesilencesilencenodefaultnodefaultjobplacementnodefaultsightingimpactmeta	["pod-0", "pod-1", "spare", "open", "open", "open/0/xid-54", "expiring", "expiring//xid-54", "repairing", "repairing/0/xid-48", "counted", "counted//xid-54", "quarantined", "quarantined//xid-54", "quarantined-for-a-day", "quarantined-for-a-day//worn", "held", "held-for-an-hour", "silenced", "silenced-for-an-hour", "silenced", "silenced//xid-54", "silenced-for-an-hour", "silenced-for-an-hour//xid-54", "llm", "llm", "pod-1", "pod-1/1/xid-54", "llm/xid-54", "llm/pod-1", ""]
site	34	jobmeta	["llm", ""]
\.
COPY ledger.tokens (name, digest, role, cluster, created_at) FROM stdin;
admin	\\x0df7f818ae923022bc9273fcadedfee22434891fea0bae4f18ce861af13a51e8	admin	\N	2026-12-25 14:34:50.259712+00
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
ALTER TABLE ONLY ledger.state_changes
    ADD CONSTRAINT state_changes_pkey PRIMARY KEY (cluster, "position");
ALTER TABLE ONLY ledger.state
    ADD CONSTRAINT state_pkey PRIMARY KEY (cluster, kind, key);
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
CREATE UNIQUE INDEX tokens_by_digest ON ledger.tokens USING btree (digest);
CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON ledger.decisions FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON ledger.log FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_change();
CREATE TRIGGER only_archive_deletes BEFORE DELETE ON ledger.log FOR EACH STATEMENT WHEN ((current_setting('faultledger.archiving'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION ledger.refuse_change();
CREATE TRIGGER only_archived_entries AFTER DELETE ON ledger.log REFERENCING OLD TABLE AS deleted FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_unarchived();
GRANT USAGE ON SCHEMA audit TO faultledger_audit;
GRANT SELECT ON TABLE audit.decisions TO faultledger_audit;
GRANT SELECT ON TABLE audit.standing_history TO faultledger_audit;
GRANT SELECT ON TABLE audit.clusters TO faultledger_audit;
GRANT SELECT ON TABLE audit.outages TO faultledger_audit;
GRANT SELECT ON TABLE audit.code_reliability TO faultledger_audit;
GRANT SELECT ON TABLE audit.entries TO faultledger_audit;
GRANT SELECT ON TABLE audit.faults TO faultledger_audit;
GRANT SELECT ON TABLE audit.jobs TO faultledger_audit;
GRANT SELECT ON TABLE audit.node_reliability TO faultledger_audit;
GRANT SELECT ON TABLE audit.notes TO faultledger_audit;
GRANT SELECT ON TABLE audit.recoveries TO faultledger_audit;
GRANT SELECT ON TABLE audit.reports TO faultledger_audit;
GRANT SELECT ON TABLE audit.standings TO faultledger_audit;
