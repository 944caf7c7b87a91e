"""A Redis server of our own: on loopback and with a password. It saves nothing, since Postgres refills it."""

import tempfile
from pathlib import Path

import redis

from faultledger.embedded.accounts import run_as, server_account
from faultledger.embedded.ports import LOOPBACK
from faultledger.embedded.process import Process
from faultledger.embedded.programs import Say, find_redis


class Redis(Process):
    def __init__(self, folder: Path, port: int, password: str, say: Say = print) -> None:
        # "-" reads the configuration from standard input, which keeps the password out of `ps`.
        super().__init__("redis", [str(find_redis(say)), "-"], folder)
        self.port = port
        # redis-cli needs the user's name.
        self.url = f"redis://default:{password}@{LOOPBACK}:{port}/0"
        self._configuration = f'bind {LOOPBACK}\nport {port}\nrequirepass {password}\nsave ""\n'

    def launch(self) -> None:
        with tempfile.TemporaryFile("w+") as configuration:
            configuration.write(self._configuration)
            configuration.seek(0)
            self._spawn(self.argv, stdin=configuration, **run_as(server_account()))

    def is_ready(self) -> bool:
        try:
            with redis.Redis.from_url(self.url, socket_timeout=5) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False
