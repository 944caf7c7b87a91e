-- The fold now records what revision 0007's views worked out. Those views stay until they have done that once more, for
-- what is already stored: faultledger.store.admin.backfill runs the two functions below in pieces, and then drops it all.
-- For each outage they read all of its node's faults and notes, so they are given only the faults of the piece in hand.
CREATE TABLE ledger.backfill_faults (LIKE ledger.faults INCLUDING INDEXES);
CREATE INDEX backfill_levels ON ledger.notes (cluster, node_key, position) WHERE level_after IS NOT NULL;
CREATE INDEX backfill_aliases ON ledger.notes (cluster, node_key) WHERE kind = 'by_alias';
DO $$
DECLARE
    v_faults text := '\m(ledger\.)?faults f\M';
BEGIN
    EXECUTE 'CREATE OR REPLACE VIEW ledger.fault_spells AS '
        || regexp_replace(pg_get_viewdef('ledger.fault_spells'), v_faults, 'ledger.backfill_faults f');
    EXECUTE 'CREATE VIEW ledger.returns_of_0007 AS '
        || regexp_replace(pg_get_viewdef('audit.returns'), v_faults, 'ledger.backfill_faults f');
END $$;

ALTER TABLE ledger.repairs ADD COLUMN figures jsonb NOT NULL DEFAULT '{}',
    DROP CONSTRAINT repairs_pkey, ADD PRIMARY KEY (cluster, seq, node_key);

ALTER TABLE ledger.outages ADD COLUMN cause text, ADD COLUMN causes text[] NOT NULL DEFAULT '{}',
    ADD COLUMN began_planned boolean NOT NULL DEFAULT false, ADD COLUMN routine boolean NOT NULL DEFAULT false,
    ADD COLUMN fault_at timestamptz, ADD COLUMN person boolean NOT NULL DEFAULT false, ADD COLUMN ending text;

ALTER TABLE ledger.notes RENAME TO events;
ALTER TABLE ledger.events RENAME CONSTRAINT notes_pkey TO events_pkey;
ALTER TABLE ledger.events ADD COLUMN data jsonb;
CREATE INDEX events_by_node ON ledger.events (cluster, node_key, at, number) WHERE node_key IS NOT NULL;
CREATE INDEX events_listing ON ledger.events (cluster, node_key, at, number) WHERE kind IN ('listed', 'alias');
CREATE INDEX events_by_job ON ledger.events (cluster, lower(job), at, number) WHERE job IS NOT NULL;
CREATE INDEX events_naming ON ledger.events (cluster, at) WHERE kind IN ('named', 'accused', 'proved', 'unproved', 'cleared');
CREATE INDEX jobs_by_name ON ledger.jobs (cluster, lower(job), position);

CREATE TABLE ledger.placements (
    cluster text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    job_position bigint NOT NULL,
    at timestamptz NOT NULL,
    nodes text[] NOT NULL,
    PRIMARY KEY (cluster, position)
);
CREATE INDEX placements_by_node ON ledger.placements USING gin (nodes) WITH (gin_pending_list_limit = 512);

CREATE TABLE ledger.backfills (
    cluster text COLLATE "C" PRIMARY KEY,
    until bigint NOT NULL,
    outages_done bigint NOT NULL DEFAULT 0,
    levels_done bigint NOT NULL DEFAULT 0,
    placements_done bigint NOT NULL DEFAULT 0,
    entries_done bigint NOT NULL DEFAULT 0
);
INSERT INTO ledger.backfills (cluster, until) SELECT cluster, position FROM ledger.folds WHERE position > 0;

CREATE SEQUENCE ledger.backfill_numbers MINVALUE -9000000000000000 MAXVALUE -1;

-- The state has an open outage's causes too, as faultledger.core.fleet.node_rows.Outage names them.
CREATE FUNCTION ledger.backfill_outages(p_cluster text, p_seqs bigint[]) RETURNS void LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    o record;
    v_names text[];
    v_causes text[];
    v_last jsonb;
    v_fault_at timestamptz;
    v_person boolean;
    v_last_holds jsonb;
    v_last_deeds jsonb;
BEGIN
    -- Positions by node. The log has no such index, and the whole fleet may be out.
    IF EXISTS (SELECT FROM ledger.outages WHERE cluster = p_cluster AND started_seq = ANY (p_seqs) AND ended_at IS NULL) THEN
        SELECT jsonb_object_agg(coalesce(aliases.key, lower(entry::jsonb ->> 'node')), position ORDER BY position) INTO v_last_holds
        FROM ledger.log LEFT JOIN (
            SELECT key, lower(alias) AS alias FROM ledger.state, jsonb_array_elements_text(value::jsonb -> 'aliases') AS alias
            WHERE cluster = p_cluster AND kind = 'inventory'
        ) aliases ON alias = lower(entry::jsonb ->> 'node')
        WHERE cluster = p_cluster AND type = 'hold';
        SELECT jsonb_object_agg(node_key, position ORDER BY position) INTO v_last_deeds
        FROM ledger.deeds_of_people WHERE cluster = p_cluster AND node_key IS NOT NULL;
    END IF;

    TRUNCATE ledger.backfill_faults;
    INSERT INTO ledger.backfill_faults
    SELECT f.* FROM ledger.faults f JOIN (
        SELECT node_key, min(started_at) AS since, max(coalesce(ended_at, 'infinity')) AS until
        FROM ledger.outages WHERE cluster = p_cluster AND started_seq = ANY (p_seqs) GROUP BY node_key
    ) piece USING (node_key)
    WHERE f.cluster = p_cluster AND f.opened_at <= piece.until AND coalesce(f.closed_at, 'infinity') >= piece.since;

    FOR o IN
        WITH returned AS MATERIALIZED (
            SELECT * FROM ledger.returns_of_0007 WHERE cluster = p_cluster AND started_seq = ANY (p_seqs)
        )
        SELECT c.*, r.fault_at, r.no_person
        FROM ledger.outage_causes c LEFT JOIN returned r USING (started_seq)
        WHERE c.cluster = p_cluster AND c.started_seq = ANY (p_seqs) ORDER BY c.started_seq
    LOOP
        -- Release 0.2.0 listed a hold under any of the node's names, also one from before they were known to be one node's.
        SELECT ARRAY[o.node_key] || array_agg(DISTINCT e.node_key) || array_agg(DISTINCT lower(alias)) INTO v_names
        FROM ledger.events e, jsonb_array_elements_text(e.data -> 'aliases') AS alias
        WHERE e.cluster = p_cluster AND e.kind = 'listed' AND e.node_key = ANY (ARRAY[o.node_key] || ARRAY(
            SELECT data ->> 'of' FROM ledger.events WHERE cluster = p_cluster AND kind = 'alias' AND node_key = o.node_key));
        WITH stretches AS (
            SELECT lower(during) AS at, coalesce(part.cause, 'unknown') AS cause, part.planned
            FROM ledger.outage_stretches s,
                 LATERAL (VALUES (true, s.holds, s.times * s.planned), (false, s.cause, s.times - s.planned))
                     AS part (planned, cause, times),
                 unnest(part.times) AS during
            WHERE s.cluster = p_cluster AND s.started_seq = o.started_seq
            ORDER BY 1
        ), stored AS (
            INSERT INTO ledger.events (cluster, number, at, position, kind, text, node_key, data)
            SELECT p_cluster, nextval('ledger.backfill_numbers'), at,
                   (SELECT position FROM ledger.decisions WHERE cluster = p_cluster AND seq = o.started_seq),
                   'cause', 'it is now out for ' || cause, o.node_key,
                   jsonb_strip_nulls(jsonb_build_object('outage', o.started_seq, 'cause', cause, 'planned', nullif(planned, false)))
            FROM stretches RETURNING at, data
        ), seen AS (
            SELECT at, unnest(string_to_array(cause, ' + ')) AS cause, 0 AS place FROM stretches
            UNION ALL SELECT greatest(lower(f.during), o.started_at), f.code, f.position FROM ledger.fault_spells f
            WHERE f.cluster = p_cluster AND f.node_key = o.node_key AND f.visible_at < coalesce(o.ended_at, 'infinity')
              AND coalesce(f.closed_at, 'infinity') > o.started_at AND f.during && tstzrange(o.started_at, o.ended_at)
            UNION ALL SELECT d.time, unnest(CASE WHEN d.rule IN ('hold', 'window') THEN ARRAY[d.rule] ELSE d.codes END), d.position
            FROM audit.decisions d
            WHERE d.cluster = p_cluster AND d.node_key = o.node_key AND NOT d.shadow
              AND d.seq BETWEEN o.started_seq AND coalesce(o.ended_seq, 9223372036854775807)
              AND (d.action IN ('cordon', 'isolate') OR (d.seq = o.ended_seq AND d.rule = 'window'))
            UNION ALL SELECT e.at, 'hold', e.position FROM ledger.events e
            WHERE e.cluster = p_cluster AND e.node_key = ANY (v_names) AND e.kind = 'order' AND e.data ->> 'type' = 'hold'
              AND e.at >= o.started_at AND e.at < coalesce(o.ended_at, 'infinity')
            UNION ALL SELECT l.at, 'hold', l.position FROM ledger.log l  -- an open outage is filled in before the orders
            WHERE o.ended_at IS NULL AND l.cluster = p_cluster AND l.position = (v_last_holds -> o.node_key)::bigint
              AND l.at >= o.started_at
        )
        SELECT ARRAY(SELECT cause FROM seen GROUP BY cause ORDER BY min(at), min(place)),
               (SELECT data FROM stored ORDER BY at DESC LIMIT 1)
        INTO v_causes, v_last;

        v_fault_at := o.fault_at;
        v_person := o.no_person IS FALSE OR o.holds IS NOT NULL;
        IF o.ended_at IS NULL THEN
            SELECT least(o.out_at, min(f.opened_at)) INTO v_fault_at FROM ledger.faults f
            WHERE f.cluster = p_cluster AND f.position IN (SELECT jsonb_array_elements(o.cause_positions)::bigint)
              AND coalesce(f.closed_at, 'infinity') >= o.started_at;
            v_person := v_person OR EXISTS (
                SELECT FROM ledger.decisions d WHERE d.cluster = p_cluster AND d.seq = o.started_seq
                  AND (v_last_deeds -> o.node_key)::bigint > d.position - d.by_timer::int);
            -- As text, since jsonb would reorder the row's keys.
            UPDATE ledger.state SET value = replace(
                value, '"outage":{"seq":' || o.started_seq || ',',
                '"outage":' || left(jsonb_strip_nulls(jsonb_build_object(
                    'seq', o.started_seq, 'causes', v_causes, 'cause', v_last -> 'cause', 'planned', v_last -> 'planned',
                    'trouble', o.cause, 'fault_at', ledger.to_micros(v_fault_at), 'work', o.holds, 'person', v_person))::text, -1) || ',')
            WHERE cluster = p_cluster AND kind = 'node' AND key = o.node_key;
        END IF;
        UPDATE ledger.outages
        SET cause = coalesce(o.cause, o.holds, 'unknown'), causes = v_causes, fault_at = v_fault_at, person = v_person,
            ending = (
                SELECT CASE WHEN EXISTS (SELECT FROM ledger.retirements r WHERE r.cluster = p_cluster AND r.seq = d.seq)
                            THEN 'retired' WHEN d.rule = 'alias' THEN 'renamed' ELSE 'back' END
                FROM audit.decisions d WHERE d.cluster = p_cluster AND d.seq = o.ended_seq)
        WHERE cluster = p_cluster AND started_seq = o.started_seq;
    END LOOP;
END $$;

-- A node's name is taken as it was sent: a reader looks under a node's aliases too.
CREATE FUNCTION ledger.backfill_placements(p_cluster text, p_after bigint, p_until bigint) RETURNS void
LANGUAGE sql SET jit = off AS $$
    INSERT INTO ledger.placements
    SELECT p_cluster, min(l.position), j.position, min(l.at), ARRAY(
        SELECT DISTINCT lower(btrim(pod ->> 'node')) FROM jsonb_array_elements(placed.nodes) AS pod ORDER BY 1)
    FROM ledger.log l, jsonb_to_record(l.entry::jsonb) AS placed (job text, nodes jsonb), LATERAL (
        SELECT position FROM ledger.jobs
        WHERE cluster = p_cluster AND lower(job) = lower(placed.job) AND position <= l.position
        ORDER BY position DESC LIMIT 1
    ) j
    WHERE l.cluster = p_cluster AND l.type = 'job' AND l.position > p_after AND l.position <= p_until
      AND l.position NOT IN (
          SELECT (s.entry::jsonb ->> 'target')::bigint FROM ledger.log s WHERE s.cluster = p_cluster AND s.type = 'skip')
    GROUP BY j.position, placed.nodes
$$;

CREATE FUNCTION ledger.end_backfill() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ledger.events WHERE kind = 'by_alias';  -- such an order now has its own event
    DROP FUNCTION ledger.backfill_outages, ledger.backfill_placements, ledger.end_backfill;
    DROP SEQUENCE ledger.backfill_numbers;
    DROP VIEW ledger.returns_of_0007, ledger.outage_stretches, ledger.outage_causes, ledger.fault_spells,
        ledger.deeds_of_people, ledger.retirements;
    DROP TABLE ledger.backfill_faults;
    DROP INDEX ledger.notes_by_node, ledger.backfill_levels, ledger.backfill_aliases;
    ALTER TABLE ledger.events DROP COLUMN level_before, DROP COLUMN level_after, DROP COLUMN message;
END $$;

-- At once, since the fold goes on with these.
SELECT ledger.backfill_outages(cluster, array_agg(started_seq)) FROM ledger.outages WHERE ended_at IS NULL GROUP BY cluster;
