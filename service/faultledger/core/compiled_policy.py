"""A policy as the fold uses it: one look-up gives all that it says about a code. `policy` builds it."""

from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from faultledger.model.names import code_key

if TYPE_CHECKING:
    from faultledger.core.rule import Rule

T = TypeVar("T", bound="Rule")


class Hooks(Struct, frozen=True):
    """For each hook that faults call often, the rules that define it, in order."""

    opened: tuple["Rule", ...] = ()
    reported: tuple["Rule", ...] = ()
    judge: tuple["Rule", ...] = ()
    hides: tuple["Rule", ...] = ()
    raises: tuple["Rule", ...] = ()
    judged: tuple["Rule", ...] = ()
    showed: tuple["Rule", ...] = ()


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
    rules: tuple["Rule", ...] = ()  # those that apply to this code
    hooks: Hooks = Hooks()


class Policy(Struct, kw_only=True):
    user: dict[str, Any]
    effective: dict[str, Any]
    newer_defaults: bool  # this release's differ from those that it was logged with
    unknown_level: str
    shadow: bool
    codes: dict[str, CodeSettings]
    unlisted: CodeSettings  # of every other code
    rules: dict[str, "Rule"]  # those that are on, by name and in order
    keepers: tuple["Rule", ...]  # those of them that define `keeps_standing`

    def code(self, key: str) -> CodeSettings:
        return self.codes.get(key, self.unlisted)

    def rule(self, kind: type[T]) -> T | None:
        """None if the rule is off."""
        return self.rules.get(kind.name)  # type: ignore[return-value]

    def level_of(self, code: str, reported: str | None = None) -> str:
        settings = self.code(code_key(code))
        return settings.level or reported or settings.catalogue_level or self.unknown_level
