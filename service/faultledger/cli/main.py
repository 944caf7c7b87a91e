"""The table of commands. A command's module is imported only when it runs, which keeps start-up quick."""

import sys
from importlib import import_module

import typer

from faultledger.errors import UserError
from faultledger.node.main import VersionOption

# Help panel -> command -> "module:attribute", where the attribute is a function or a Typer group.
# The module is in this package, or with a dot before it, in one beside it.
COMMANDS = {
    "Run the service": {
        "up": "service.processes:up",
        "doctor": "service.doctor:doctor",
        "agent-installer": "service.agent_installer:agent_installer",
        "serve": "service.processes:serve",
        "worker": "service.processes:worker",
        "migrate": "service.processes:migrate",
        "token": "service.tokens:app",
        "cluster": "service.clusters:app",
    },
    "Report and watch": {
        "agent": ".node.agent.command:agent",
        "send": "send:send",
        "run": ".node.runner.command:run",
        "diagnose": ".node.diagnosis.command:diagnose",
        "job": "jobs.commands:app",
        "status": "fleet.status:status",
        "nodes": "fleet.status:nodes",
        "incidents": "fleet.incidents:incidents",
        "explain": "audit.explain:explain",
        "figures": "fleet.campaigns:figures",
        "follow": "consumers.follow:follow",
        "page": "consumers.page:page",
        "apply": "consumers.apply:app",
    },
    "Give orders": {
        "hold": "fleet.orders:hold",
        "unhold": "fleet.orders:unhold",
        "silence": "fleet.orders:silence",
        "unsilence": "fleet.orders:unsilence",
        "window": "fleet.windows:app",
        "test": "fleet.campaigns:test",
        "rollout": "fleet.campaigns:rollout",
        "campaign": "fleet.campaigns:app",
        "release": "fleet.orders:release",
        "retire": "fleet.orders:retire",
        "checks": "fleet.checks:app",
        "component": "fleet.components:app",
        "policy": "fleet.policy:app",
    },
    "Use the log": {
        "replay": "replay:replay",
        "backtest": "backtest:backtest",
        "compare": "audit.compare:compare",
        "report": "audit.report:report",
        "evidence": "audit.evidence:evidence",
        "import": "audit.history:import_history",
        "export": "audit.history:export",
        "verify": "audit.maintenance:verify",
    },
    "Maintain": {
        "backup": "service.backup:backup",
        "rebuild": "audit.maintenance:rebuild",
        "archive": "audit.maintenance:archive",
        "resync": "service.rescue:resync",
        "skip": "service.rescue:skip",
    },
}


def _root(version: VersionOption = False) -> None:
    """Event-sourced fault management for GPU and NPU training clusters."""


def build_app(only: str | None = None) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    known = any(only in commands for commands in COMMANDS.values())
    for panel, commands in COMMANDS.items():
        for name, place in commands.items():
            if known and name != only:
                continue
            module, attribute = place.split(":")
            command = getattr(import_module(f".{module}", "faultledger.cli"), attribute)
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, rich_help_panel=panel)
            else:
                app.command(name, rich_help_panel=panel)(command)
    return app


def main() -> None:
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="faultledger")
    except UserError as error:
        from faultledger.cli.common import clean

        print("faultledger:", "\n".join(map(clean, str(error).split("\n"))), file=sys.stderr)
        sys.exit(1)
