"""Today's whole schema: the tables in `tables`, and the functions, triggers and views in the SQL files, in their order.

Those files are the only definition of what they hold. `faultledger migrate` runs them after the last revision, in its
transaction. So a change of one needs a new revision, which may be empty, and no copy. That revision changes the tables,
and drops whatever is gone or cannot be replaced in place. It must not rely on these files, which change after it.
"""

from importlib.resources import files


def scripts() -> list[str]:
    found = sorted(
        (each for each in files(__name__).iterdir() if each.name.endswith(".sql")), key=lambda each: each.name
    )
    return [each.read_text(encoding="utf-8") for each in found]
