"""Fixtures with real servers. Each is started only when a test asks for it."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import rmtree
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tests.support import Cluster, Part, Stack
    from tests.support.parts import PostgresPart
    from tests.support.receivers import Receiver

_LOG_LINES_SHOWN = 25
_SLOW_FOLDERS = ("chaos", "console", "embedded", "failover", "notify")
_SERVER_FIXTURES = {"postgres", "redis_url", "service", "make_stack", "workers_only"}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--no-servers", action="store_true", help="Leave out the tests whose fixtures start a server.")


def pytest_sessionstart() -> None:
    # Hypothesis mixes in constants from whichever of our modules are loaded, which a seed alone does not fix.
    from hypothesis.internal.conjecture import providers

    providers._get_local_constants = providers.Constants


def pytest_itemcollected(item: pytest.Item) -> None:
    if any(item.path.is_relative_to(Path(__file__).with_name(name)) for name in _SLOW_FOLDERS):
        item.add_marker(pytest.mark.slow)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    if config.getoption("--no-servers"):
        config.hook.pytest_deselected(items=[item for item in items if _SERVER_FIXTURES & set(item.fixturenames)])
        items[:] = [item for item in items if not _SERVER_FIXTURES & set(item.fixturenames)]


@pytest.fixture(scope="session")
def shared(pytestconfig: pytest.Config) -> Path:
    folder = pytestconfig.rootpath.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip(f"the public data sets are not beside the checkout, in {folder / 'data'}")
    return folder


@pytest.fixture(scope="session")
def postgres(tmp_path_factory: pytest.TempPathFactory) -> Iterator["PostgresPart"]:
    from tests.support.stack import new_postgres

    with new_postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server
    rmtree(server.data)


@contextmanager
def _database(server: "PostgresPart", template: str) -> Iterator[str]:
    import psycopg

    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(server.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        yield server.url(name)
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def _migrated_template(postgres: "PostgresPart") -> str:
    from tests.support.stack import migrate

    postgres.ensure_database("migrated")
    migrate(postgres.url("migrated"))
    return "migrated"


@pytest.fixture
def empty_database_url(postgres: "PostgresPart") -> Iterator[str]:
    with _database(postgres, "template0") as url:
        yield url


@pytest.fixture
def database_url(postgres: "PostgresPart", _migrated_template: str) -> Iterator[str]:
    with _database(postgres, _migrated_template) as url:
        yield url


@pytest.fixture
def redis_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    from tests.support.stack import new_redis

    with new_redis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture(scope="session")
def service(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Stack"]:
    """One running service for all tests. A test that breaks a part takes `stack` instead."""
    from tests.support import Stack

    with Stack(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def cluster(service: "Stack") -> Iterator["Cluster"]:
    fresh = service.cluster()
    yield fresh
    fresh.http.close()


@pytest.fixture
def make_stack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., "Stack"]]:
    from tests.support import Stack

    with ExitStack() as stacks:
        yield lambda **shape: stacks.enter_context(Stack(tmp_path_factory.mktemp("stack"), **shape))


@pytest.fixture
def stack(make_stack: Callable[..., "Stack"]) -> "Stack":
    return make_stack()


@pytest.fixture
def spawn(tmp_path: Path) -> Iterator[Callable[..., "Part"]]:
    """Starts a command on a cluster, and ends it with the test."""
    with ExitStack() as running:

        def start(cluster: "Cluster", *args: object, env: dict[str, str] | None = None) -> "Part":
            env = {"FAULTLEDGER_CLUSTER": cluster.name, "XDG_STATE_HOME": str(tmp_path / "state"), **(env or {})}
            part = cluster.service.spawn(*args, env=env)
            running.callback(part.kill)
            return part

        yield start


@pytest.fixture
def receiver() -> Iterator["Receiver"]:
    from tests.support.receivers import Receiver

    with Receiver() as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Any:
    """Shows the end of the service's logs with a failure."""
    report = yield
    fixtures = getattr(item, "funcargs", {})
    if report.failed and (running := fixtures.get("stack") or fixtures.get("service")):
        for part in running.parts:
            lines = part.log().splitlines()[-_LOG_LINES_SHOWN:]
            report.sections.append((f"{part.name} log", "\n".join(lines)))
    return report


def pytest_make_parametrize_id(val, argname):
    # Bytes may differ between two collections, as gzip's do by their time, and the parallel runs must agree on names.
    return argname if isinstance(val, bytes) else None
