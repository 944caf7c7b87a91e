"""Whose job it is, from the variables that Slurm gives a prolog or a job."""

from collections.abc import Mapping

from faultledger.model.values import MAX_NAME_BYTES

_VARIABLES = {"user": "SLURM_JOB_USER", "account": "SLURM_JOB_ACCOUNT", "name": "SLURM_JOB_NAME"}


def owner_from(environment: Mapping[str, str]) -> dict[str, str]:
    """Fields of a `job` entry. A user can call a job anything, and that must not get the entry refused."""
    owner = {}
    for field, variable in _VARIABLES.items():
        text = "".join(each if each.isprintable() else " " for each in environment.get(variable, ""))
        text = text.encode()[:MAX_NAME_BYTES].decode(errors="ignore").strip()
        if text and text != "(null)":
            owner[field] = text
    return owner
