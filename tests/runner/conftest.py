from contextlib import ExitStack

import pytest

from tests.runner.jobs import Job


@pytest.fixture
def make_job(tmp_path):
    with ExitStack() as jobs:

        def make(cluster, *args, **options):
            job = Job(cluster, tmp_path, *args, **options)
            jobs.callback(job.kill)
            return job

        yield make


@pytest.fixture
def running(make_job, cluster):
    """Starts a job, and returns once its first round runs and is registered."""

    def start(*args, on=cluster, **options):
        job = make_job(on, *args, **options).start()
        job.round(0)
        return job.registered()

    return start
