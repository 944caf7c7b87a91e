"""Runs an earlier release on a stack's database."""

from contextlib import contextmanager

import httpx

from tests.support import released_command
from tests.support.parts import Part
from tests.support.ports import free_port


@contextmanager
def released_service(stack, release, worker=True):
    """Its API stands in for the stack's, which must have none yet. Gives its worker."""
    command, port = released_command(release), free_port()
    url = f"http://127.0.0.1:{port}"

    def ready():
        return httpx.get(f"{url}/healthz", trust_env=False).is_success

    api = Part("old-api", [command, "serve", "--port", port], stack.folder, stack.env, ready=ready)
    api.url = url
    worker = worker and stack.add_worker(command=[command])
    with api:
        stack.apis.append(api)
        try:
            yield worker
        finally:
            stack.apis.remove(api)
            if worker:
                worker.kill()
