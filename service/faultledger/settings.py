"""Where the service finds Postgres and Redis: `FAULTLEDGER_*` in the environment."""

import os
import re
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, TypeVar

import msgspec

from faultledger.errors import UserError

T = TypeVar("T")


@dataclass(frozen=True)
class ServiceSettings:
    database_url: str = field(repr=False)
    redis_url: str = field(default="", repr=False)  # `migrate`, `token` and `verify` need none
    log_level: str = "info"
    log_format: str = "text"
    pod_accounts: str = ""  # see `pod_roles`. With any, the API takes pods' own tokens,
    pod_cluster: str = "default"  # for this cluster


def from_environment(kind: Callable[..., T], **readers: Callable[[str], object]) -> T:
    """Fills a dataclass. A field's reader tidies its text first, or raises a ValueError that quotes no secret."""
    values: dict[str, Any] = {}
    errors = []
    for each in fields(kind):  # type: ignore[arg-type]
        variable = f"FAULTLEDGER_{each.name.upper()}"
        if text := os.environ.get(variable, "").strip():
            try:
                values[each.name] = msgspec.convert(readers.get(each.name, str)(text), each.type, strict=False)
            except ValueError as error:
                errors.append(f"{variable}: {error}")
        elif each.default is MISSING:
            errors.append(f"{variable} is not set")
    if errors:
        raise UserError("; ".join(errors))
    return kind(**values)


def load_settings(*, need_redis: bool = True) -> ServiceSettings:
    settings = from_environment(
        ServiceSettings,
        database_url=_database_url,
        redis_url=_redis_url,
        log_level=_one_of("debug", "info", "warning", "error"),
        log_format=_one_of("text", "json"),
    )
    if pod_roles(settings.pod_accounts):
        from faultledger.kubernetes_api import is_in_pod

        if not is_in_pod():
            raise UserError("FAULTLEDGER_POD_ACCOUNTS is set, but this is not a pod with a service account")
    if need_redis and not settings.redis_url:
        raise UserError("FAULTLEDGER_REDIS_URL is not set")
    return settings


def pod_roles(accounts: str) -> dict[str, str]:
    """Which part runs under each Kubernetes service account."""
    found = [re.fullmatch(r"(agent|apply|page)=([a-z0-9-]+/[a-z0-9.-]+)", each) for each in accounts.split()]
    roles = {each[2]: each[1] for each in found if each}
    if len(roles) != len(found):
        raise UserError(
            "FAULTLEDGER_POD_ACCOUNTS must be words such as agent=NAMESPACE/ACCOUNT, for agent, apply and page, "
            "and name no account twice"
        )
    return roles


def _database_url(url: str) -> str:
    """As libpq reads it."""
    scheme, _, rest = url.partition("://")
    if scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise ValueError("must start with postgresql://")
    return f"postgresql://{rest}"


def _redis_url(url: str) -> str:
    if not url.startswith(("redis://", "rediss://", "redis+sentinel://", "rediss+sentinel://")):
        raise ValueError("must start with redis:// or rediss://, or for Sentinel with redis+sentinel://")
    return url


def _one_of(*words: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in words:
            raise ValueError(f"must be one of {', '.join(words)}")
        return text.lower()

    return read
