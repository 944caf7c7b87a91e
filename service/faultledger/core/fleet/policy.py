"""A policy as the fold uses it: one look-up gives all that it says about a code. `core.policy` compiles it."""

from typing import Any

from msgspec import Struct

from faultledger.model.names import code_key

CHECKS = "checks"  # the section that turns checks on, and the rule that is named for them


class CodeSettings(Struct):
    name: str | None = None
    level: str | None = None  # the user's, which beats a report's
    catalogue_level: str | None = None
    ttl: int | None = None
    application: bool = False
    monitor: bool = False
    needs_part: bool = False
    known_hardware: bool = False  # the catalogue lists it, and not as the program's doing
    reboot: bool = False
    retry: str | None = None
    description: str | None = None
    chain: Any = None  # the filters that apply to this code: see `kernel.filter.Chain`


class Policy(Struct, kw_only=True):
    user: dict[str, Any]
    effective: dict[str, Any]
    newer_defaults: bool  # this version's differ from those that it was logged with
    unknown_level: str
    shadow: bool
    codes: dict[str, CodeSettings]
    unlisted: CodeSettings  # of every other code
    sections: dict[str, Any]  # those that are on, by key: see `kernel.sections`
    filters: dict[str, Any]  # those that are on, by name and in order

    def code(self, key: str) -> CodeSettings:
        return self.codes.get(key, self.unlisted)

    def level_of(self, code: str, reported: str | None = None) -> str:
        settings = self.code(code_key(code))
        return settings.level or reported or settings.catalogue_level or self.unknown_level
