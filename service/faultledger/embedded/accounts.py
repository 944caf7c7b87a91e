"""The account that the servers run under. Postgres refuses root, and Redis has no need of it."""

import os
import pwd
from contextlib import suppress
from pathlib import Path
from typing import Any

_NOBODY = 65534


def server_account(data: Path | None = None) -> tuple[int, int] | None:
    """The uid and gid to change to: those that own `data`, if it exists. None for an ordinary user."""
    if os.geteuid() != 0:
        return None
    if data and data.exists() and (status := data.stat()).st_uid != 0:
        return status.st_uid, status.st_gid
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            account = pwd.getpwnam(name)
            return account.pw_uid, account.pw_gid
    return _NOBODY, _NOBODY


def run_as(account: tuple[int, int] | None) -> dict[str, Any]:
    """Options for `subprocess`. A server gets none of the caller's environment, where PGDATA or a secret may be."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    options: dict[str, Any] = {"cwd": "/", "env": {**kept, "LC_ALL": "C"}}
    if account:
        options |= {"user": account[0], "group": account[1], "extra_groups": []}
    return options


def hand_over(folder: Path, account: tuple[int, int] | None) -> None:
    if account and folder.stat().st_uid != account[0]:
        for path in (*folder.rglob("*"), folder):
            os.chown(path, *account, follow_symlinks=False)
