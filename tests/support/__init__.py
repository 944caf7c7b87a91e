"""Real servers and processes for the tests, the fault-injection run and the benchmarks."""

from tests.support.cluster import Cluster
from tests.support.parts import Part
from tests.support.ports import free_port
from tests.support.programs import ROOT, clean_environment, need_program, released_command, run_cli
from tests.support.stack import Stack
from tests.support.waiting import eventually

__all__ = [
    "ROOT",
    "Cluster",
    "Part",
    "Stack",
    "clean_environment",
    "eventually",
    "free_port",
    "need_program",
    "released_command",
    "run_cli",
]
