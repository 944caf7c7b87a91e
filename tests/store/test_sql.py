import subprocess
import sys

from sqlalchemy import bindparam, func, select

from faultledger.store.connection.database import connect, prefer_indexes
from faultledger.store.connection.sql import CLUSTER, UNFLUSHED, Query
from faultledger_migrations.current.tables import decisions


def test_constants_and_values_stay_text(database_url):
    awkward = "100% 'quoted' %(cluster)s"
    query = Query(select(func.concat(awkward, func.lower(bindparam("given")))))
    with connect(database_url) as connection:
        assert query.value(connection, given=awkward) == awkward * 2


def test_a_prepared_plan_can_use_a_partial_index(database_url):
    query = Query(select(decisions.c.seq).where(decisions.c.cluster == CLUSTER, decisions.c.action == "resync"))
    with connect(database_url) as connection:
        prefer_indexes(connection)
        connection.execute("SET plan_cache_mode = force_generic_plan")
        connection.execute("PREPARE resyncs AS " + query.sql % {"cluster": "$1"})
        assert "decisions_resync" in str(connection.execute("EXPLAIN EXECUTE resyncs('default')").fetchall())


def test_only_the_unflushed_statement_skips_the_disk(database_url):
    setting = select(func.current_setting("synchronous_commit"))
    with connect(database_url) as connection:
        connection.execute("SET synchronous_commit = on")
        assert Query(setting.where(UNFLUSHED)).value(connection) == "off"
        assert Query(setting).value(connection) == "on"


def test_no_command_loads_sqlalchemy_before_it_needs_the_database():
    script = "import sys, faultledger.cli.main as m; m.build_app(); print('sqlalchemy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
