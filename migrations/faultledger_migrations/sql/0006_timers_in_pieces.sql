ALTER TABLE ledger.folds ADD COLUMN fired_after bigint, ADD COLUMN fired bigint NOT NULL DEFAULT 0;

-- As commit_fold, for a slice that ends among the timers that are due before the entry after p_position, of which
-- p_fired have fired by now. It gives the epoch, or null if the slice is refused. Where the position has not moved,
-- only a new epoch keeps another worker from storing the same piece, and tells caches that the state has changed.
CREATE FUNCTION ledger.commit_between_timers(
    p_fired bigint,
    p_cluster text, p_epoch uuid, p_from bigint, p_position bigint, p_at bigint, p_engine integer, p_next_due bigint,
    p_last_live bigint, p_last_shadow bigint, p_issued jsonb, p_decisions text,
    p_kinds text, p_keys jsonb, p_values text, p_records jsonb
) RETURNS uuid LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM FROM ledger.folds WHERE cluster = p_cluster AND epoch = p_epoch AND position = p_from FOR NO KEY UPDATE;
    IF NOT FOUND OR ledger.from_micros(p_at) IS DISTINCT FROM
            (SELECT l.at FROM ledger.log l WHERE l.cluster = p_cluster AND l.position = p_position) THEN
        RETURN NULL;
    END IF;
    DELETE FROM ledger.state_changes WHERE cluster = p_cluster AND position = p_position;
    PERFORM ledger.commit_fold(
        p_cluster, p_epoch, p_from, p_position, p_at, p_engine, p_next_due, p_last_live, p_last_shadow, p_issued,
        p_decisions, p_kinds, p_keys, p_values, p_records);
    UPDATE ledger.folds
    SET fired_after = p_position, fired = p_fired, epoch = CASE WHEN p_position = p_from THEN gen_random_uuid() ELSE epoch END
    WHERE cluster = p_cluster RETURNING epoch INTO p_epoch;
    RETURN p_epoch;
END $$;
