"""Where the service finds Postgres and Redis: `FAULTLEDGER_*` in the environment."""

from typing import Literal

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from faultledger.errors import UserError

_PREFIX = "FAULTLEDGER_"
_REDIS_SCHEMES = ("redis://", "rediss://", "redis+sentinel://", "rediss+sentinel://")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True, hide_input_in_errors=True)

    database_url: str = Field(repr=False)
    redis_url: str = Field(default="", repr=False)  # `migrate`, `token` and `verify` need none
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"

    @field_validator("database_url")
    @classmethod
    def _as_libpq_reads_it(cls, url: str) -> str:
        scheme, _, rest = url.strip().partition("://")
        if scheme.partition("+")[0] not in ("postgresql", "postgres"):
            raise ValueError("must start with postgresql://")
        return f"postgresql://{rest}"

    @field_validator("redis_url")
    @classmethod
    def _has_redis_scheme(cls, url: str) -> str:
        if url and not url.strip().startswith(_REDIS_SCHEMES):
            raise ValueError("must start with redis:// or rediss://, or for Sentinel with redis+sentinel://")
        return url.strip()

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _in_any_case(cls, word: str) -> str:
        return word.lower()


def load_settings(*, need_redis: bool = True) -> Settings:
    try:
        settings = Settings()  # type: ignore[call-arg]
    except ValidationError as error:
        reasons = (
            f"{_PREFIX}{str(each['loc'][0]).upper()}"
            + (" is not set" if each["type"] == "missing" else f": {each['msg'].removeprefix('Value error, ')}")
            for each in error.errors()
        )
        raise UserError("; ".join(reasons)) from None
    if need_redis and not settings.redis_url:
        raise UserError(f"{_PREFIX}REDIS_URL is not set")
    return settings
