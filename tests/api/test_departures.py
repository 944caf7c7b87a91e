"""A caller that leaves takes its read with it, and never its write."""

import asyncio

import pytest

from faultledger.api.app import FastPath


@pytest.mark.parametrize(("method", "outcome"), [("GET", "dropped"), ("DELETE", "done")])
def test_only_a_read_is_dropped_when_its_caller_leaves(method, outcome):
    outcomes = []

    async def route(*_):
        try:
            for _ in range(100):
                await asyncio.sleep(0)
            outcomes.append("done")
        except asyncio.CancelledError:
            outcomes.append("dropped")
            raise

    async def departure():
        return {"type": "http.disconnect"}

    async def call():
        scope = {"type": "http", "method": method, "path": "/v1/x", "raw_path": b"/v1/x", "query_string": b""}
        await FastPath(route, None)(scope | {"headers": []}, departure, None)
        await asyncio.sleep(0)
        assert outcomes == [outcome]

    asyncio.run(call())
