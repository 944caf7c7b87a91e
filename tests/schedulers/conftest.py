import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.schedulers.kubernetes_jobs import JobSite
from tests.schedulers.kubernetes_site import KubernetesCluster, KubernetesSite, kubernetes_cluster
from tests.schedulers.slurm_site import SlurmSite
from tests.schedulers.slurmd_site import SlurmdSite, slurmd_site
from tests.support import Cluster
from tests.support.entries import NODES


@pytest.fixture
def slurm() -> Iterator[SlurmSite]:
    # Not under pytest's folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm") as folder, ExitStack() as running:
        site = SlurmSite(Path(folder), [*NODES, "Big-7"])
        for part in site.parts:
            running.enter_context(part)
        yield site


@pytest.fixture
def slurmd() -> Iterator[Callable[..., SlurmdSite]]:
    """Starts a Slurm that runs jobs. See `slurmd_site`."""
    with ExitStack() as running:
        yield lambda *args, **options: running.enter_context(slurmd_site(*args, **options))


@pytest.fixture(scope="package")
def _kubernetes(tmp_path_factory: pytest.TempPathFactory) -> Iterator[KubernetesSite]:
    site = KubernetesSite(tmp_path_factory.mktemp("kubernetes"), [*NODES[:4], "big-7"])
    with site.http, ExitStack() as running:
        for part in site.parts:
            running.enter_context(part)
            running.callback(part.kill)
        site.populate()
        yield site


@pytest.fixture
def kubernetes(_kubernetes: KubernetesSite) -> KubernetesSite:
    _kubernetes.server.start()
    _kubernetes.reset()
    return _kubernetes


@pytest.fixture(scope="package")
def _with_controllers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[KubernetesCluster]:
    with kubernetes_cluster(tmp_path_factory.mktemp("controllers"), NODES[:5], gpus=2) as running:
        yield running


@pytest.fixture
def jobs(_with_controllers: KubernetesCluster, cluster: Cluster) -> Iterator[JobSite]:
    site = JobSite(_with_controllers, cluster)
    yield site
    site.clear()


@pytest.fixture(params=["slurm", "kubernetes"])
def site(request: pytest.FixtureRequest) -> SlurmSite | KubernetesSite:
    return request.getfixturevalue(request.param)
