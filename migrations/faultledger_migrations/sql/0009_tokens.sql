ALTER TABLE ledger.tokens ADD COLUMN made_by text;
