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

-- Planning a statement for its values would copy all of them.
ALTER FUNCTION ledger.commit_slice SET plan_cache_mode = force_generic_plan;

ALTER TABLE ledger.state_changes ALTER keys SET STORAGE EXTERNAL;  -- short-lived, and not worth compressing
