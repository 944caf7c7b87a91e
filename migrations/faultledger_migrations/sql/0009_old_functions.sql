-- Only release 0.1.0's processes called these. One that is left running can now neither log nor decide.
DROP FUNCTION ledger.commit_fold, ledger.state_since;
DROP FUNCTION ledger.append(text, text[], text, uuid[], bigint[], boolean, boolean, bigint, bigint, bigint);

-- Logs a `skip`, unless the entry is folded. The new epoch refuses any fold of that entry that is under way.
CREATE OR REPLACE FUNCTION ledger.skip(p_cluster text, p_target bigint, p_entry text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    UPDATE ledger.folds SET epoch = gen_random_uuid(), fold_problem = NULL
    WHERE cluster = p_cluster AND position < p_target;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT o_position FROM ledger.append(p_cluster, '{skip}', p_entry, '{NULL}', '{0}', false, false, NULL, NULL, NULL, ''));
END $$;
