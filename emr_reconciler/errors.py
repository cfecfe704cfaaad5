"""The base of every error that the user can mend. None of them is shown with a traceback."""


class UserError(Exception):
    """Its text is one line that names the cause and says what to do."""
