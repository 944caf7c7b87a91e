"""The policy's section on suspects."""

from typing import Annotated

from faultledger.core.kernel.sections import figures
from faultledger.model.fields import Micros, whole_number
from faultledger.model.forms import PolicyObject, Written

NAME = "suspects"


class SuspectSettings(PolicyObject, kw_only=True, frozen=True):
    failures: Annotated[int, whole_number(1, 100)] = 2  # in a row, to accuse a node
    prove_after: Micros = Written("10m")  # with no failure
    prove_gaps: Annotated[int, whole_number(0, 100)] = 3  # and this many times the gap between the last two
    within: Micros = Written("30d")
    proofs: Annotated[int, whole_number(1, 16)] = 2  # this many within that time need a person
    users: Annotated[int, whole_number(1, 16)] = 3  # and so do the accusations of this many users
    max_out: Annotated[int, whole_number(0, 100_000)] = 3  # for one user's jobs


SUSPECTS = figures(NAME, SuspectSettings)
