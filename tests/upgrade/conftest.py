import subprocess

import pytest

from tests.support import need_program


@pytest.fixture
def restore(make_stack):
    """Makes a stack with a release's database in it, not yet migrated, and no API or worker."""

    def make(file, stack=None):
        stack = stack or make_stack(apis=0, workers=0)
        stack.sql("DROP SCHEMA ledger, audit CASCADE")
        options = "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", f"--file={file}"
        subprocess.run([need_program("psql"), *options, f"--dbname={stack.database_url}"], check=True)
        return stack

    return make
