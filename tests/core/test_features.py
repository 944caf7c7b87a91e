"""What keeps a feature to its own folder."""

import grimp

from faultledger.core.engine import _HANDLERS
from faultledger.core.features import FOLDERS
from faultledger.model.entries import ENTRY_TYPES, Checkpoint


def test_a_feature_imports_only_those_before_it_and_the_engine_imports_none():
    graph = grimp.build_graph("faultledger", cache_dir=None)
    order = ["fleet", "kernel", "engine", "policy", "views", *FOLDERS]
    for place, importer in enumerate(order):
        later = [name for name in order[place + 1 :] if name in FOLDERS]
        assert not [
            name
            for name in later
            if graph.direct_import_exists(
                importer=f"faultledger.core.{importer}", imported=f"faultledger.core.{name}", as_packages=True
            )
        ], importer


def test_every_type_of_entry_has_a_handler():
    assert set(ENTRY_TYPES.values()) - _HANDLERS.keys() == {Checkpoint}
