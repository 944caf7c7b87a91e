"""What `migrate` says of the clusters that it upgrades."""

from collections import Counter

import psycopg

from faultledger.cli.appending import counted
from faultledger.cli.common import print_decision, say
from faultledger.errors import UserError
from faultledger.store.admin.migrate import pending
from faultledger.store.admin.upgrade import Upgrade, try_upgrade
from faultledger.store.connection.database import connect_or_explain, describe

_MOST_CHANGES, _MOST_DECISIONS = 20, 50


def print_upgrade(upgrade: Upgrade, *, dry_run: bool) -> None:
    verb = "would take" if dry_run else "has taken"
    stays = ", and stays in shadow mode" if upgrade.shadow else ""
    say(f"Cluster {upgrade.cluster} {verb} this version's rules and defaults{stays}. Open faults keep their level.")
    shown = upgrade.changes if dry_run else upgrade.changes[:_MOST_CHANGES]
    for change in shown:
        say(f"  {change}")
    if more := len(upgrade.changes) - len(shown):
        say(f"  And {more:,} more: see `faultledger policy show --effective`.")
    if upgrade.overruled:
        say(f"  Its own keys overrule the new defaults of: {', '.join(upgrade.overruled)}.")
    for note in upgrade.notes:
        say(f"  {note}.")


def print_dry_run(database_url: str) -> None:
    with connect_or_explain(database_url) as connection:
        try:
            revisions, upgrades = pending(connection)
            trials = [(upgrade, try_upgrade(connection, upgrade)) for upgrade in upgrades]
        except psycopg.Error as error:
            raise UserError(f"cannot read the database: {describe(error)}") from None
    if revisions:
        say(f"The schema would take {counted(len(revisions), 'revision')}: {', '.join(revisions)}.")
    for upgrade, decisions in trials:
        print_upgrade(upgrade, dry_run=True)
        actions = ", ".join(f"{count:,} {name}" for name, count in Counter(d["action"] for d in decisions).items())
        say(f"  {counted(len(decisions), 'decision')} would follow at once{actions and ': '}{actions}.")
        for decision in decisions[:_MOST_DECISIONS]:
            print_decision(decision)
    say("Nothing was changed." if revisions or upgrades else "The database is up to date.")
