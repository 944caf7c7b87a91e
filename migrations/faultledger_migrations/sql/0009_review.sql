COMMENT ON COLUMN audit.outages.started_seq IS 'The decision that took it out, or its node_down.';
