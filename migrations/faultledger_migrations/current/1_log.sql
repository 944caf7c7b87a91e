-- The write path of the log. Each function is called as one statement and answers in a few bytes, so a client that
-- freezes leaves no lock behind. Sequential scans are off because a plan cached on an empty table would outlive it.

CREATE OR REPLACE FUNCTION ledger.from_micros(micros bigint) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT timestamptz 'epoch' + (micros / 1000000) * interval '1 second' + (micros % 1000000) * interval '1 microsecond'
$$;

CREATE OR REPLACE FUNCTION ledger.to_micros(moment timestamptz) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT (extract(epoch FROM moment) * 1000000)::bigint
$$;

-- Finds damage and careless edits. It is no defence against someone who can rewrite the table.
CREATE OR REPLACE FUNCTION ledger.checksum(place bigint, at timestamptz, entry text) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT hashtextextended(entry, place # timestamp_hash_extended(at AT TIME ZONE 'UTC', 0))
$$;

CREATE OR REPLACE FUNCTION ledger.now() RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    RETURN clock_timestamp() + (SELECT skew FROM ledger.clock);
END $$;

-- How long nothing may be published before the log records a stall.
CREATE OR REPLACE FUNCTION ledger.stall_after() RETURNS interval LANGUAGE sql IMMUTABLE AS $$ SELECT interval '5 seconds' $$;

CREATE OR REPLACE FUNCTION ledger.create_cluster(p_name text, p_imported boolean, p_at timestamptz, p_types text[], p_entries text[])
RETURNS boolean LANGUAGE plpgsql AS $$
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

-- One letter an entry: accepted, duplicate or conflict.
CREATE OR REPLACE FUNCTION ledger.judge_keys(p_keys uuid[], p_digests bigint[]) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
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

CREATE OR REPLACE FUNCTION ledger.store_keys(p_keys uuid[], p_digests bigint[], p_at timestamptz) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ledger.entry_keys (key, digest, at)
    SELECT key, digest, p_at FROM (SELECT unnest(p_keys) AS key, unnest(p_digests) AS digest) given
    WHERE key IS NOT NULL;
END $$;

-- p_entries holds one JSON object a line. p_repeats says that a key occurs twice among p_keys.
-- The caller expects the clock of epoch p_epoch to be between p_earliest and p_latest; if not, nothing is appended.
-- o_outcomes is null when every entry was accepted. The accepted ones end at o_position.
-- p_senders names each entry's token, with spaces between. An empty name is none.
CREATE OR REPLACE FUNCTION ledger.append(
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

CREATE OR REPLACE FUNCTION ledger.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'ledger.% is append-only: % is refused', TG_TABLE_NAME, TG_OP
        USING ERRCODE = 'insufficient_privilege';
END $$;

CREATE OR REPLACE FUNCTION ledger.refuse_unarchived() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM deleted d JOIN ledger.clusters c ON c.name = d.cluster WHERE d.position > c.archived) THEN
        RAISE EXCEPTION 'ledger.log is append-only: these entries are not archived'
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION ledger.revise_tokens() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE ledger.token_revision SET revision = gen_random_uuid();
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON ledger.decisions
    FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_change();

CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON ledger.log
    FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_change();

-- The one exception: `archive` declares itself, and deletes only what it has marked as archived.
CREATE OR REPLACE TRIGGER only_archive_deletes BEFORE DELETE ON ledger.log
    FOR EACH STATEMENT WHEN (current_setting('faultledger.archiving', true) IS DISTINCT FROM 'on')
    EXECUTE FUNCTION ledger.refuse_change();

CREATE OR REPLACE TRIGGER only_archived_entries AFTER DELETE ON ledger.log REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION ledger.refuse_unarchived();

-- A trigger, so that a revocation by hand counts too.
CREATE OR REPLACE TRIGGER revise AFTER UPDATE OR DELETE OR TRUNCATE ON ledger.tokens
    FOR EACH STATEMENT EXECUTE FUNCTION ledger.revise_tokens();
