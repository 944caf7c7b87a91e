-- What `faultledger archive --drop-records` deletes. A table that grows with the log needs a statement here.

-- The position up to which decisions and records may be gone.
CREATE OR REPLACE FUNCTION ledger.dropped_until(p_cluster text) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(max(position), 0) FROM ledger.archives WHERE cluster = p_cluster AND records_dropped
$$;

CREATE OR REPLACE FUNCTION ledger.refuse_undropped() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM deleted GROUP BY cluster HAVING max(position) > ledger.dropped_until(cluster)) THEN
        RAISE EXCEPTION 'ledger.decisions is append-only: these decisions are not archived'
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER only_archive_deletes BEFORE DELETE ON ledger.decisions
    FOR EACH STATEMENT WHEN (current_setting('faultledger.archiving', true) IS DISTINCT FROM 'on')
    EXECUTE FUNCTION ledger.refuse_change();

CREATE OR REPLACE TRIGGER only_dropped_decisions AFTER DELETE ON ledger.decisions REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_undropped();

-- Deletes what had ended by the end of the newest archive before p_before, and gives that time; null if there is none.
-- What stays of the time before is what went on, each target's last standing and each node's last listing.
CREATE OR REPLACE FUNCTION ledger.drop_records(p_cluster text, p_before timestamptz) RETURNS timestamptz
LANGUAGE plpgsql SET jit = off SET enable_nestloop = off SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    a ledger.archives;
    v_seq bigint;
    v_jobs bigint[];
    v_cited bigint[];
BEGIN
    PERFORM set_config('faultledger.archiving', 'on', true);
    SELECT * INTO a FROM ledger.archives WHERE cluster = p_cluster AND at < p_before ORDER BY position DESC LIMIT 1;
    IF NOT FOUND OR a.position < ledger.dropped_until(p_cluster) THEN
        RETURN a.at;
    END IF;
    UPDATE ledger.archives SET records_dropped = true WHERE cluster = p_cluster AND position <= a.position;
    UPDATE ledger.sealed_blocks SET decisions_digest = ledger.digest_decisions(p_cluster, a.position, until)
    WHERE cluster = p_cluster AND after < a.position AND until > a.position;

    -- An outage that goes on keeps its faults and repairs: they explain its escalation, and count in its return.
    DELETE FROM ledger.outages WHERE cluster = p_cluster AND started_seq <= a.seq AND ended_at <= a.at;
    DELETE FROM ledger.faults f WHERE cluster = p_cluster AND position <= a.position AND closed_at <= a.at AND NOT EXISTS (
        SELECT FROM ledger.outages o
        WHERE o.cluster = p_cluster AND o.node_key = f.node_key AND o.started_seq <= a.seq AND o.started_at <= f.closed_at);
    DELETE FROM ledger.repairs r WHERE cluster = p_cluster AND seq <= a.seq AND ended_at <= a.at AND NOT EXISTS (
        SELECT FROM ledger.outages o WHERE o.cluster = p_cluster AND o.node_key = r.node_key AND o.started_seq <= r.seq);
    DELETE FROM ledger.incidents WHERE cluster = p_cluster AND closed_at <= a.at;
    DELETE FROM ledger.campaigns WHERE cluster = p_cluster AND finished_at <= a.at;

    -- A job stays or goes whole. What it lost may become known after its end.
    v_jobs := ARRAY(
        SELECT position FROM ledger.jobs
        WHERE cluster = p_cluster AND position <= a.position AND coalesce(ended_at, 'infinity') > a.at
        UNION SELECT job_position FROM ledger.stops
        WHERE cluster = p_cluster AND job_position <= a.position AND greatest(ended_at, reported_at, requeued_at) > a.at);
    DELETE FROM ledger.jobs WHERE cluster = p_cluster AND position <= a.position AND position <> ALL (v_jobs);
    DELETE FROM ledger.placements WHERE cluster = p_cluster AND position <= a.position AND job_position <> ALL (v_jobs);
    DELETE FROM ledger.recoveries WHERE cluster = p_cluster AND job_position <= a.position AND job_position <> ALL (v_jobs);
    DELETE FROM ledger.stops WHERE cluster = p_cluster AND job_position <= a.position AND job_position <> ALL (v_jobs);

    WITH listings AS (
        SELECT DISTINCT ON (node_key) node_key, at, number FROM ledger.events
        WHERE cluster = p_cluster AND kind = 'listed' AND at <= a.at ORDER BY node_key, at DESC, number DESC
    ), kept AS (
        SELECT number FROM listings
        UNION ALL SELECT e.number FROM ledger.events e JOIN listings l USING (node_key)
        WHERE e.cluster = p_cluster AND e.kind = 'order' AND e.data ->> 'type' = 'retire' AND e.at >= l.at
        UNION ALL SELECT e.number FROM ledger.events e JOIN ledger.faults f USING (cluster, position)
        WHERE cluster = p_cluster AND position <= a.position
        UNION ALL SELECT e.number FROM ledger.events e JOIN ledger.outages o USING (cluster, node_key)
        WHERE cluster = p_cluster AND o.started_seq <= a.seq AND e.at BETWEEN o.started_at AND a.at
    )
    DELETE FROM ledger.events e
    WHERE cluster = p_cluster AND position <= a.position AND at <= a.at AND kind <> 'alias'
      AND NOT EXISTS (SELECT FROM kept WHERE kept.number = e.number);

    v_cited := ARRAY(
        SELECT started_seq FROM ledger.outages WHERE cluster = p_cluster AND started_seq <= a.seq
        UNION SELECT seq FROM ledger.repairs WHERE cluster = p_cluster AND seq <= a.seq
        UNION SELECT (step -> 'seq')::bigint FROM ledger.recoveries, jsonb_array_elements(steps) AS step
        WHERE cluster = p_cluster AND job_position <= a.position);
    DELETE FROM ledger.gpu_counts WHERE cluster = p_cluster AND seq <= a.seq AND seq <> ALL (v_cited);

    -- Publishing needs what it has yet to send, each stream's last decision, and the resyncs.
    SELECT CASE WHEN c.imported THEN a.seq ELSE least(a.seq, f.published) END INTO v_seq
    FROM ledger.clusters c JOIN ledger.folds f ON f.cluster = c.name WHERE c.name = p_cluster;
    WITH old AS MATERIALIZED (
        SELECT seq, shadow, node_key, action IN ('release', 'degrade', 'cordon', 'isolate') AS is_standing,
               ledger.device_key(decision::json ->> 'device') AS device
        FROM ledger.decisions WHERE cluster = p_cluster AND seq <= v_seq
    ), kept AS (
        SELECT max(seq) AS seq FROM old GROUP BY shadow
        UNION ALL SELECT max(seq) FROM old WHERE is_standing GROUP BY shadow, node_key, device
    )
    DELETE FROM ledger.decisions d
    WHERE cluster = p_cluster AND seq <= v_seq AND action <> 'resync' AND seq <> ALL (v_cited)
      AND NOT EXISTS (SELECT FROM kept WHERE kept.seq = d.seq);
    RETURN a.at;
END $$;
