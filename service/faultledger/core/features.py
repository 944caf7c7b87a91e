"""The features, in order. This is the only list of them.

It is the order of their handlers and stages, and so of one step's decisions. It is also that of their filters: of
several that hide a fault the first is named, and one that raises a level sees what those before it have added.
A feature imports only those before it, and tells those after it through a signal.
"""

from importlib import import_module

from faultledger.core.kernel.feature import Feature

FOLDERS = (
    "faults",
    "scheduler",
    "standings",
    "maintenance",
    "silent_nodes",
    "filters",
    "incidents",
    "offenders",
    "inventory",
    "repairs",
    "jobs",
    "suspects",
    "campaigns",
)

FEATURES: tuple[Feature, ...] = tuple(import_module(f"faultledger.core.{name}.feature").FEATURE for name in FOLDERS)
