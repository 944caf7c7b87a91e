"""Brings a live cluster under this version's rules and defaults, by entries in its log.

What only reads uses no column that the first version lacked, so that it can run before the migration.
"""

from importlib.metadata import version
from typing import Any

from msgspec import Struct
from sqlalchemy import BigInteger, cast, func, select

from faultledger.core.dry_run import DryRun, Tail, UnfoldableEntry
from faultledger.core.engine import ENGINE_VERSION, Engine
from faultledger.core.policy import SECTIONS, Policy, PolicyError, builtin_defaults, compile_policy
from faultledger.core.upgrades import keys_read_otherwise
from faultledger.errors import UserError
from faultledger.model.decisions import DecisionJson, as_json
from faultledger.model.entries import EngineVersion, Entry, PolicyChange
from faultledger.model.output import StateRow
from faultledger.model.policy_changes import Change, changes
from faultledger.store.connection.database import Connection
from faultledger.store.connection.sql import CLUSTER, Query, json_field, micros, set_local, utf8
from faultledger.store.ledger.log import append_entries, iter_log
from faultledger.store.ledger.policies import last_policy
from faultledger_migrations.current.tables import clusters, folds, log, state


class Upgrade(Struct, kw_only=True):
    cluster: str
    entries: list[Entry]
    shadow: bool
    changes: list[Change]  # of the settings in force
    overruled: list[str]  # the defaults that change, but for which the cluster has a key of its own
    notes: list[str]


_LIVE = Query(select(clusters.c.name).where(~clusters.c.imported).order_by(clusters.c.name))
_unfolded = select(func.max(cast(json_field(log.c.entry, "version"), BigInteger))).where(
    log.c.cluster == CLUSTER, log.c.type == "engine", log.c.position > folds.c.position
)
_LOGGED_VERSION = Query(
    select(func.greatest(folds.c.engine, _unfolded.correlate(folds).scalar_subquery())).where(
        folds.c.cluster == CLUSTER
    )
)
_STOP_APPENDS = Query(select(clusters.c.imported).where(clusters.c.name == CLUSTER).with_for_update(key_share=True))
_ROWS = Query(select(state.c.kind, state.c.key, utf8(state.c.value)).where(state.c.cluster == CLUSTER), binary=True)
_END = Query(
    select(clusters.c.position, micros(clusters.c.at), micros(func.ledger.now())).where(clusters.c.name == CLUSTER)
)


def live_clusters(connection: Connection) -> list[str]:
    return [name for (name,) in _LIVE.run(connection)]


def logged_version(connection: Connection, cluster: str) -> int:
    return int(_LOGGED_VERSION.value(connection, cluster=cluster))


def plan(connection: Connection, cluster: str) -> Upgrade | None:
    """None if the cluster is up to date."""
    logged = logged_version(connection, cluster)
    policy, defaults = last_policy(connection, cluster), builtin_defaults()
    if logged > ENGINE_VERSION or (logged == ENGINE_VERSION and policy.defaults in (defaults, None)):
        return None
    try:
        before, after = compile_policy(policy.user, policy.defaults), compile_policy(policy.user)
    except PolicyError as error:
        raise UserError(
            f"this version cannot run the policy of cluster {cluster!r}: {error}. "
            "Apply one without that setting under the earlier version, and upgrade again"
        ) from None
    # The policy also follows where the defaults are the same: it makes the new rules look at every node.
    reason = f"the upgrade to faultledger {version('faultledger')}"
    entries: list[Entry] = [EngineVersion(version=ENGINE_VERSION, cluster=cluster)] if logged < ENGINE_VERSION else []
    entries.append(PolicyChange(policy=policy.user, defaults=defaults, upgrade=True, actor="upgrade", reason=reason))
    taken = changes(_in_force(before, policy.defaults or defaults), _in_force(after, defaults))
    return Upgrade(
        cluster=cluster,
        entries=entries,
        shadow=after.shadow,
        changes=taken,
        overruled=_overruled(changes(policy.defaults or defaults, defaults), taken),
        notes=keys_read_otherwise(policy.user, logged),
    )


def _in_force(policy: Policy, defaults: dict[str, Any]) -> dict[str, Any]:
    """With the figures that a section of the cluster's own leaves out, where those keep their defaults."""
    settings = dict(policy.effective)
    for section in SECTIONS:
        own, default = policy.user.get(section.key), defaults.get(section.key)
        if isinstance(own, dict) and isinstance(default, dict):
            read = policy.sections[section.key]
            kept = {key: value for key, value in default.items() if getattr(read, key, None) is not None}
            settings[section.key] = kept | own
    return settings


def _overruled(offered: list[Change], taken: list[Change]) -> list[str]:
    keys = {change.key.lower() for change in taken}
    return [change.key for change in offered if change.key.lower() not in keys]


def log_upgrade(connection: Connection, cluster: str) -> Upgrade | None:
    """Any number of processes may try at once. An older worker stops at the first of its entries."""
    with connection.transaction():
        # Appends wait, so that no policy comes between the one that is read and its copy.
        set_local(connection, "idle_in_transaction_session_timeout", "10s")
        imported = _STOP_APPENDS.value(connection, cluster=cluster)
        upgrade = None if imported else plan(connection, cluster)
        if upgrade:
            append_entries(connection, cluster, *upgrade.entries)
    return upgrade


def try_upgrade(connection: Connection, upgrade: Upgrade) -> list[DecisionJson]:
    """The decisions that it would lead to at once."""
    engine = Engine(upgrade.cluster, keep_audit=False)
    engine.load(StateRow(*row) for row in _ROWS.run(connection, cluster=upgrade.cluster))
    end, last_at, now = _END.run(connection, cluster=upgrade.cluster).fetchall()[0]
    # If the service is stopped already, the time since its last entry uses up no deadline.
    tail = Tail(iter_log(connection, upgrade.cluster, engine.position, end), end, now, stalled_since=last_at)
    try:
        run = DryRun(engine, tail)
    except UnfoldableEntry as error:
        raise UserError(
            f"this version cannot fold entry {error.position} of cluster {upgrade.cluster!r} ({error.__cause__!r}). "
            "Its workers would stop there, until that entry is skipped"
        ) from None
    return [as_json(each) for each in run.apply(upgrade.entries).decisions]
