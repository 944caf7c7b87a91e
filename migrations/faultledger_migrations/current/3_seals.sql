-- A digest of rows is the SHA-256 of their SHA-256s. Times go in as numbers, so that no session setting changes it.

-- concat_ws leaves a null out, so an entry with no sender keeps its digest.
CREATE OR REPLACE FUNCTION ledger.digest_entries(p_cluster text, p_after bigint, p_until bigint) RETURNS bytea
LANGUAGE sql STABLE SET jit = off AS $$
    SELECT sha256(coalesce(string_agg(sha256(convert_to(
        concat_ws(' ', position, ledger.to_micros(at), type, entry, sent_by), 'UTF8')), '' ORDER BY position), ''))
    FROM ledger.log WHERE cluster = p_cluster AND position > p_after AND position <= p_until
$$;

CREATE OR REPLACE FUNCTION ledger.digest_decisions(p_cluster text, p_after bigint, p_until bigint) RETURNS bytea
LANGUAGE sql STABLE SET jit = off AS $$
    SELECT sha256(coalesce(string_agg(sha256(convert_to(
        concat_ws(' ', seq, ledger.to_micros(at), position, by_timer, shadow, action, quote_nullable(node_key), decision),
        'UTF8')), '' ORDER BY seq), ''))
    FROM ledger.decisions WHERE cluster = p_cluster AND position > p_after AND position <= p_until
$$;

CREATE OR REPLACE FUNCTION ledger.digest_sealed_state(p_cluster text, p_position bigint) RETURNS bytea
LANGUAGE sql STABLE SET jit = off AS $$
    SELECT sha256(coalesce(string_agg(
        sha256(convert_to(concat_ws(' ', kind, length(key), key, value), 'UTF8')), '' ORDER BY kind, key), ''))
    FROM ledger.sealed_state WHERE cluster = p_cluster AND position = p_position
$$;

CREATE OR REPLACE FUNCTION ledger.digest_snapshot(p_position bigint, p_state text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT sha256(int8send(p_position) || convert_to(p_state, 'UTF8'))
$$;

-- Hands a cluster over to the engine version p_engine, unless its fold has moved on from p_position. The state is given
-- as to store_state, whole and in that version's format. The blocks get their digests afterwards, one at a time, so
-- that a long log holds up no decision.
CREATE OR REPLACE FUNCTION ledger.seal(
    p_cluster text, p_epoch uuid, p_position bigint, p_fired bigint, p_engine integer, p_block bigint, p_next_due bigint,
    p_kinds text, p_keys jsonb, p_values text
) RETURNS boolean LANGUAGE plpgsql SET jit = off AS $$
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

    -- Only the earlier rules could prove these. That of the last archive stays.
    DELETE FROM ledger.snapshots s WHERE cluster = p_cluster
        AND NOT EXISTS (SELECT FROM ledger.archives a WHERE a.cluster = p_cluster AND a.position = s.position);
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
