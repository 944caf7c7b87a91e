"""Too much at once: a storm under the default limits, a backlog beside a quiet cluster, and input that multiplies."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import eventually


def test_a_storm_is_within_the_default_limits_and_its_backlog_holds_up_no_other_cluster(make_stack):
    stack = make_stack(workers=0)
    flooded, quiet = stack.cluster(policy={"guard": None}), stack.cluster()

    def every_accelerator_reports(_):
        reports = [{"node": f"gpu-{n // 8}", "device": n % 8, "code": "xid-43"} for n in range(10_000)]
        return flooded.post(*reports, wait=None)["accepted"]

    with ThreadPoolExecutor() as threads:
        assert sum(threads.map(every_accelerator_reports, range(4))) == 40_000
    for cluster in (flooded, quiet):
        cluster.post({"node": "last", "code": "xid-54"}, wait=None)

    stack.add_worker()
    by_commit = "SELECT cluster FROM ledger.decisions ORDER BY xmin::text::bigint"
    eventually(lambda: len(stack.sql(by_commit)) == 2, 300)
    assert [row["cluster"] for row in stack.sql(by_commit)] == [quiet.name, flooded.name]


CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from faultledger.model.names import matches
from faultledger.formats.parsing import EntryError, parse_entry
from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import expand
try:
    print({})
except (EntryError, UserError) as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("expand('n[0-999999999999999999]')", "limit"),
        ("expand('n' + '[0-9]' * 200)", "limit"),
        ("expand(','.join(f'rack{n}-[1-99999]' for n in range(10_000)))", "limit"),
        ("expand('n[' + '1-99999,' * 10_000 + '1]')", "limit"),
        ("parse_entry({'type': 'silence', 'for': 1, 'node': '*a' * 1_000_000})", "the limit is 256"),
        ("matches('*a' * 127 + '*b', 'a' * 256)", "False"),
    ],
)
def test_host_lists_and_patterns_stay_under_a_cap_on_memory_and_time(call, said):
    done = subprocess.run([sys.executable, "-c", CAPPED.format(call)], capture_output=True, text=True, check=True)
    assert said in done.stdout
    assert len(done.stdout) < 1000
