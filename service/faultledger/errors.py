"""The one kind of error that is the user's to mend."""


class UserError(Exception):
    """Its message names the cause and is shown as it is, with no traceback."""
