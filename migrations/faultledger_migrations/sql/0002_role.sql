-- Roles belong to the server: another database may have made this one already, or be making it right now.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'faultledger_audit') THEN
        BEGIN
            CREATE ROLE faultledger_audit NOLOGIN;
        EXCEPTION
            WHEN duplicate_object OR unique_violation THEN NULL;
            WHEN insufficient_privilege THEN
                RAISE WARNING 'this user may not create the role faultledger_audit: see docs/sql.md';
                RETURN;
        END;
    END IF;
    GRANT USAGE ON SCHEMA audit TO faultledger_audit;
    GRANT SELECT ON ALL TABLES IN SCHEMA audit TO faultledger_audit;
END $$;
