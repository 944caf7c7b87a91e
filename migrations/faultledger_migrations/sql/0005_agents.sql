-- faultledger_migrations.schema declares the same tables, and says what their columns mean.

ALTER TABLE ledger.log ADD COLUMN sent_by text COLLATE "C";
ALTER TABLE ledger.tokens ADD COLUMN node text, ADD COLUMN job text, ADD COLUMN expires timestamptz;

CREATE TABLE ledger.token_revision (revision uuid PRIMARY KEY);
INSERT INTO ledger.token_revision VALUES (gen_random_uuid());

CREATE FUNCTION ledger.revise_tokens() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE ledger.token_revision SET revision = gen_random_uuid();
    RETURN NULL;
END $$;

-- A trigger, so that a revocation by an older API process, or by hand, counts too.
CREATE TRIGGER revise AFTER UPDATE OR DELETE OR TRUNCATE ON ledger.tokens
    FOR EACH STATEMENT EXECUTE FUNCTION ledger.revise_tokens();

CREATE TABLE ledger.listening (
    since timestamptz NOT NULL,
    at timestamptz NOT NULL
);
INSERT INTO ledger.listening VALUES ('epoch', 'epoch');

CREATE TABLE ledger.heartbeats (
    cluster text COLLATE "C",
    node_key text COLLATE "C",
    node text NOT NULL,
    called text COLLATE "C" NOT NULL,
    listed boolean NOT NULL,
    token text NOT NULL,
    digest bytea NOT NULL,
    heard_at timestamptz NOT NULL,
    refused_until timestamptz,
    judged_at timestamptz,
    silent boolean NOT NULL DEFAULT false,
    report uuid,
    position bigint,
    PRIMARY KEY (cluster, node_key)
) WITH (fillfactor = 50);

CREATE FUNCTION ledger.store_keys(p_keys uuid[], p_digests bigint[], p_at timestamptz) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ledger.entry_keys (key, digest, at)
    SELECT key, digest, p_at FROM (SELECT unnest(p_keys) AS key, unnest(p_digests) AS digest) given
    WHERE key IS NOT NULL;
END $$;

-- As the function without p_senders, which names each entry's token, with spaces between. An empty name is none.
CREATE FUNCTION ledger.append(
    p_cluster text, p_types text[], p_entries text, p_keys uuid[], p_digests bigint[], p_repeats boolean,
    p_resume boolean, p_epoch bigint, p_earliest bigint, p_latest bigint, p_senders text,
    OUT o_refusal text, OUT o_position bigint, OUT o_outcomes text, OUT o_epoch bigint, OUT o_now bigint
) LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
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

-- For the processes of release 0.1.0, during an upgrade.
CREATE OR REPLACE FUNCTION ledger.append(
    p_cluster text, p_types text[], p_entries text, p_keys uuid[], p_digests bigint[], p_repeats boolean,
    p_resume boolean, p_epoch bigint, p_earliest bigint, p_latest bigint,
    OUT o_refusal text, OUT o_position bigint, OUT o_outcomes text, OUT o_epoch bigint, OUT o_now bigint
) LANGUAGE sql AS $$
    SELECT * FROM ledger.append(
        p_cluster, p_types, p_entries, p_keys, p_digests, p_repeats, p_resume, p_epoch, p_earliest, p_latest, '')
$$;

-- concat_ws leaves a null out, so an entry with no sender keeps its digest.
CREATE OR REPLACE FUNCTION ledger.digest_entries(p_cluster text, p_after bigint, p_until bigint) RETURNS bytea
LANGUAGE sql STABLE SET jit = off AS $$
    SELECT sha256(coalesce(string_agg(sha256(convert_to(
        concat_ws(' ', position, ledger.to_micros(at), type, entry, sent_by), 'UTF8')), '' ORDER BY position), ''))
    FROM ledger.log WHERE cluster = p_cluster AND position > p_after AND position <= p_until
$$;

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

COMMENT ON COLUMN audit.entries.sent_by IS
    'The name of the token that sent it. Null for the service''s own, and for what release 0.1.0 logged with no actor.';
