"""The names under which a node's history is filed. What happened before an alias was declared is under that alias."""

from faultledger.model.events import AliasDeclared, InventoryChanged
from faultledger.model.names import name_key
from faultledger.store.history.events import events_of
from faultledger.store.ledger.timeline import AsOf


def names_of(as_of: AsOf, name: str) -> list[str]:
    """Its name as last listed, then every alias that it has had. `name` may be an alias, of a retired node too."""
    whole, key = as_of._replace(at=None), name_key(name)
    seen = set()
    while (said := events_of(whole, [key], kinds=[AliasDeclared.kind, InventoryChanged.kind])) and key not in seen:
        seen.add(key)
        if said[-1].kind == InventoryChanged.kind:
            break
        key = said[-1].read(AliasDeclared).of
    listings = [each.read(InventoryChanged) for each in said if each.kind == InventoryChanged.kind]
    if not listings:
        return [name.strip()]
    names = {key: listings[-1].node} | {name_key(alias): alias for each in listings for alias in each.aliases}
    names[key] = listings[-1].node
    # An alias that another node has had too, such as an address, would bring that node's history along.
    declared = events_of(whole, names.keys() - {key}, kinds=[AliasDeclared.kind])
    shared = {each.node_key for each in declared if each.read(AliasDeclared).of not in names}
    return [spelling for each, spelling in names.items() if each not in shared]
