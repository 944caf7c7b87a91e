-- The write path of the fold. As with appends, each function is one statement with a short answer.

-- Gives the checkpoint and leases it, unless there is nothing to fold or another worker is at it.
-- The lease only saves work: commit_slice is what keeps two workers from both storing a slice.
CREATE OR REPLACE FUNCTION ledger.claim_fold(p_cluster text, p_worker text, p_engine integer, p_lease interval)
RETURNS SETOF ledger.folds LANGUAGE plpgsql AS $$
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

-- Kinds and values are separated by U+001E, which JSON text never holds unescaped. An empty value deletes its row.
-- p_keys is a JSON array, because the keys of state rows may hold anything.
-- The rows are read twice from arrays: a storm's would not fit in work_mem, and a shared CTE would spill to disk.
CREATE OR REPLACE FUNCTION ledger.store_state(p_cluster text, p_kinds text, p_keys jsonb, p_values text)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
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

-- The rows that slices after that place have changed, as they are now. A deleted one has no value.
CREATE OR REPLACE FUNCTION ledger.state_after(p_cluster text, p_position bigint, p_fired bigint)
RETURNS TABLE (kind text, key text, value text) LANGUAGE sql STABLE SET enable_seqscan = off SET jit = off AS $$
    SELECT kind, key, (SELECT s.value FROM ledger.state s WHERE s.cluster = p_cluster AND s.kind = c.kind AND s.key = c.key)
    FROM (
        SELECT DISTINCT unnest(string_to_array(kinds, E'\x1e')) AS kind, jsonb_array_elements_text(keys) AS key
        FROM ledger.state_changes WHERE cluster = p_cluster AND (position, fired) > (p_position, p_fired)
    ) c
$$;

-- p_records is an object with a list for each kind of audit record.
CREATE OR REPLACE FUNCTION ledger.store_records(p_cluster text, p_records jsonb) RETURNS void LANGUAGE plpgsql AS $$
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
               ledger.from_micros(ended_at), ended_seq, ended_by, cause, causes, began_planned IS TRUE, routine IS TRUE,
               ledger.from_micros(fault_at), person IS TRUE, ending
        FROM jsonb_to_recordset(p_records -> 'outages') AS r (
            started_seq bigint, node_key text, node text, started_at bigint, reason text, ended_at bigint,
            ended_seq bigint, ended_by text, cause text, causes text[], began_planned boolean, routine boolean,
            fault_at bigint, person boolean, ending text)
        ON CONFLICT (cluster, started_seq) DO UPDATE SET
            node_key = excluded.node_key, node = excluded.node, started_at = excluded.started_at,
            reason = excluded.reason, ended_at = excluded.ended_at, ended_seq = excluded.ended_seq,
            ended_by = excluded.ended_by, cause = excluded.cause, causes = excluded.causes,
            began_planned = excluded.began_planned, routine = excluded.routine, fault_at = excluded.fault_at,
            person = excluded.person, ending = excluded.ending;
    END IF;
    IF p_records ? 'repairs' THEN
        INSERT INTO ledger.repairs
        SELECT p_cluster, seq, node_key, node, device, step, shadow, ledger.from_micros(ordered_at), codes, reason,
               claimed_by, ledger.from_micros(claimed_at), ledger.from_micros(ended_at), outcome, message,
               coalesce(r."values", '{}')
        FROM jsonb_to_recordset(p_records -> 'repairs') AS r (
            seq bigint, node_key text, node text, device text, step text, shadow boolean, ordered_at bigint,
            codes text[], reason text, claimed_by text, claimed_at bigint, ended_at bigint, outcome text, message text,
            "values" jsonb)
        ON CONFLICT (cluster, seq, node_key) DO UPDATE SET
            node = excluded.node, device = excluded.device, claimed_by = excluded.claimed_by,
            claimed_at = excluded.claimed_at, ended_at = excluded.ended_at, outcome = excluded.outcome,
            message = excluded.message, figures = excluded.figures;
    END IF;
    IF p_records ? 'campaigns' THEN
        INSERT INTO ledger.campaigns
        SELECT p_cluster, ledger.from_micros(started_at), name, kind, task, shadow, actor, reason, nodes, halts,
               ledger.from_micros(finished_at), failed, domains, untested
        FROM jsonb_to_recordset(p_records -> 'campaigns') AS r (
            started_at bigint, name text, kind text, task text, shadow boolean, actor text, reason text, nodes bigint,
            halts text[], finished_at bigint, failed text[], domains text[], untested text[])
        ON CONFLICT (cluster, started_at, name) DO UPDATE SET
            nodes = excluded.nodes, halts = excluded.halts, finished_at = excluded.finished_at,
            failed = excluded.failed, domains = excluded.domains, untested = excluded.untested;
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
    IF p_records ? 'jobs' THEN
        INSERT INTO ledger.jobs AS j
        SELECT p_cluster, r.position, job, ledger.from_micros(started_at), ledger.from_micros(ended_at), state, health,
               pods, ranks, faulty_ranks, faulty_nodes, recoveries, r."user", account, name
        FROM jsonb_to_recordset(p_records -> 'jobs') AS r (
            "position" bigint, job text, started_at bigint, ended_at bigint, state text, health text, pods integer,
            ranks integer, faulty_ranks integer[], faulty_nodes text[], recoveries integer, "user" text, account text,
            name text)
        ON CONFLICT (cluster, position) DO UPDATE SET
            job = excluded.job, started_at = excluded.started_at, ended_at = excluded.ended_at, state = excluded.state,
            health = excluded.health, pods = excluded.pods, ranks = excluded.ranks, faulty_ranks = excluded.faulty_ranks,
            faulty_nodes = excluded.faulty_nodes, recoveries = excluded.recoveries, owner = coalesce(excluded.owner, j.owner),
            account = coalesce(excluded.account, j.account), name = coalesce(excluded.name, j.name);
    END IF;
    IF p_records ? 'placements' THEN
        INSERT INTO ledger.placements
        SELECT p_cluster, r.position, job_position, ledger.from_micros(at), nodes
        FROM jsonb_to_recordset(p_records -> 'placements') AS r ("position" bigint, job_position bigint, at bigint, nodes text[])
        ON CONFLICT DO NOTHING;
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
    IF p_records ? 'stops' THEN
        INSERT INTO ledger.stops
        SELECT p_cluster, job_position, ledger.from_micros(at), coalesce(recovery, 0), seq, rule, planned IS TRUE, node, gpus,
               ran, hung, unsaved, ledger.from_micros(reported_at), ledger.from_micros(failed_at),
               ledger.from_micros(ended_at), ledger.from_micros(requeued_at), taken
        FROM jsonb_to_recordset(p_records -> 'stops') AS r (
            job_position bigint, at bigint, recovery integer, seq bigint, rule text, planned boolean, node text, gpus jsonb,
            ran bigint, hung bigint, unsaved bigint, reported_at bigint, failed_at bigint, ended_at bigint,
            requeued_at bigint, taken jsonb)
        ON CONFLICT (cluster, job_position, at, recovery) DO UPDATE SET
            hung = excluded.hung, unsaved = excluded.unsaved, reported_at = excluded.reported_at,
            failed_at = excluded.failed_at, ended_at = excluded.ended_at, requeued_at = excluded.requeued_at,
            taken = excluded.taken;
    END IF;
    IF p_records ? 'gpu_counts' THEN
        INSERT INTO ledger.gpu_counts
        SELECT p_cluster, seq, ledger.from_micros(at), gpus, same_as
        FROM jsonb_to_recordset(p_records -> 'gpu_counts') AS r (seq bigint, at bigint, gpus jsonb, same_as bigint)
        ON CONFLICT DO NOTHING;
    END IF;
    IF p_records ? 'events' THEN
        INSERT INTO ledger.events (cluster, number, at, position, kind, text, node_key, device, code, job, data)
        SELECT p_cluster, number, ledger.from_micros(at), r.position, kind, r.text, node_key, device, code, job, data
        FROM jsonb_to_recordset(p_records -> 'events') AS r (
            number bigint, at bigint, "position" bigint, kind text, "text" text, node_key text, device text, code text,
            job text, data jsonb)
        ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- A slice may end among the timers that are due before the next entry, so a place in the fold is (position, fired).
-- Stores a slice, only if the fold still stands at its start and the log is still the one that was read.
-- p_issued has [seq, at, position, by_timer, shadow, action, node_key] for each line of p_decisions.
CREATE OR REPLACE FUNCTION ledger.commit_slice(
    p_cluster text, p_epoch uuid, p_from bigint, p_from_fired bigint, p_position bigint, p_fired bigint, p_at bigint,
    p_engine integer, p_next_due bigint, p_last_live bigint, p_last_shadow bigint, p_issued jsonb, p_decisions text,
    p_kinds text, p_keys jsonb, p_values text, p_records jsonb
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan  -- planning a statement for its values would copy all of them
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
