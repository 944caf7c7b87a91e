"""The Redis streams of decisions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import redis

from faultledger.store.connection.redis_master import master_of, retry_once

STREAM_LENGTH = 100_000

# The last id ever added counts, not the last entry, which someone may have deleted.
_TAIL = """
local function tail(key)
    local kind = redis.call('TYPE', key).ok
    if kind == 'none' then return {'0-0', ''} end
    if kind ~= 'stream' then return {kind, ''} end
    local reply, info = redis.call('XINFO', 'STREAM', key), {}
    for i = 1, #reply, 2 do info[reply[i]] = reply[i + 1] end
    local id, last = info['last-generated-id'], info['last-entry']
    return {id, last and last[1] == id and last[2][2] or ''}
end
"""
# The DEL changes nothing, but a replica refuses it. So a demoted server is noticed while there is nothing to publish.
_TAILS = f"""{_TAIL}
redis.call('DEL', 'faultledger:none')
local tails = {{}}
for i, key in ipairs(KEYS) do tails[i] = tail(key) end
return tails
"""
_EXTEND = f"""{_TAIL}
if tail(KEYS[1])[1] ~= ARGV[1] then return 0 end
for id, data in string.gmatch(ARGV[3], '(%d+%-0) ([^\\n]+)') do redis.call('XADD', KEYS[1], id, 'data', data) end
redis.call('XTRIM', KEYS[1], 'MAXLEN', ARGV[2])
return 1
"""


class StreamTail(NamedTuple):
    id: str  # "0-0" for a stream that never had an entry; the Redis type, for a key that is no stream
    data: bytes  # empty if that entry was deleted

    @property
    def seq(self) -> int | None:
        first = self.id.partition("-")[0]
        return int(first) if first.isdigit() else None


def stream_key(cluster: str, shadow: bool) -> str:
    return f"faultledger:{cluster}:{'shadow' if shadow else 'decisions'}"


def connect_redis(url: str) -> redis.Redis:
    """Connects on first use. The one retry replaces a connection that a restart or a failover has ended."""
    master = master_of(url)
    pool = redis.ConnectionPool.from_url(master.url, socket_timeout=2, socket_connect_timeout=2, retry=retry_once())
    pool.connection_class = master.connection_class
    return redis.Redis.from_pool(pool)


class Streams:
    def __init__(self, client: redis.Redis) -> None:
        self._tails = client.register_script(_TAILS)
        self._extend = client.register_script(_EXTEND)

    def tails(self, clusters: Sequence[str]) -> list[tuple[StreamTail, StreamTail]]:
        """The live and the shadow tail of each cluster."""
        found: Any = self._tails([stream_key(cluster, shadow) for cluster in clusters for shadow in (False, True)])
        tails = [StreamTail(last.decode(), data) for last, data in found]
        return list(zip(tails[::2], tails[1::2], strict=True))

    def extend(self, key: str, expected: StreamTail, decisions: Sequence[tuple[int, bytes]]) -> bool:
        """Adds all of them if the stream still ends as expected, else none."""
        lines = b"\n".join([b"%d-0 %b" % decision for decision in decisions])
        return bool(self._extend([key], [expected.id, STREAM_LENGTH, lines]))
