"""The one kind of error that is the user's to fix, and keeping secrets out of any message."""

import re

_SECRETS = (
    re.compile(r"(://[^:/@\s]*:)[^\s\"']*(?=@)"),
    re.compile(r"(\bBearer\s+)[\w.~+/=-]+", re.IGNORECASE),
    re.compile(r"""((?:password|token|secret)\\?["']?(?:=|["']: ?)\\?["']?)[^\s"'&,\\]+""", re.IGNORECASE),
)


def redact(text: str) -> str:
    for secret in _SECRETS:
        text = secret.sub(r"\1***", text)
    return text


class UserError(Exception):
    """Its message names the cause and is shown as it is, with no traceback."""
