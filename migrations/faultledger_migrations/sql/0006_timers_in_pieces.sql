-- A slice may end among the timers that are due before the next entry, so a place in the fold is (position, fired).
-- commit_fold and state_since know only positions. They stay for release 0.1.0's processes, during an upgrade.
ALTER TABLE ledger.state_changes ADD COLUMN fired bigint NOT NULL DEFAULT 0,
    DROP CONSTRAINT state_changes_pkey, ADD PRIMARY KEY (cluster, position, fired);

-- The rows that slices after that place have changed, as they are now. A deleted one has no value.
CREATE FUNCTION ledger.state_after(p_cluster text, p_position bigint, p_fired bigint)
RETURNS TABLE (kind text, key text, value text) LANGUAGE sql STABLE SET enable_seqscan = off SET jit = off AS $$
    SELECT kind, key, (SELECT s.value FROM ledger.state s WHERE s.cluster = p_cluster AND s.kind = c.kind AND s.key = c.key)
    FROM (
        SELECT DISTINCT unnest(string_to_array(kinds, E'\x1e')) AS kind, jsonb_array_elements_text(keys) AS key
        FROM ledger.state_changes WHERE cluster = p_cluster AND (position, fired) > (p_position, p_fired)
    ) c
$$;

-- Stores a slice, only if the fold still stands at its start and the log is still the one that was read.
-- p_issued has [seq, at, position, by_timer, shadow, action, node_key] for each line of p_decisions.
CREATE FUNCTION ledger.commit_slice(
    p_cluster text, p_epoch uuid, p_from bigint, p_from_fired bigint, p_position bigint, p_fired bigint, p_at bigint,
    p_engine integer, p_next_due bigint, p_last_live bigint, p_last_shadow bigint, p_issued jsonb, p_decisions text,
    p_kinds text, p_keys jsonb, p_values text, p_records jsonb
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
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
