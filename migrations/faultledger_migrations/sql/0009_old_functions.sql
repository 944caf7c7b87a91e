-- Only release 0.1.0's processes called these. One that is left running can now neither log nor decide.
DROP FUNCTION ledger.commit_fold, ledger.state_since;
DROP FUNCTION ledger.append(text, text[], text, uuid[], bigint[], boolean, boolean, bigint, bigint, bigint);

DROP FUNCTION ledger.store_records_of_0001, ledger.store_records_of_0004;
