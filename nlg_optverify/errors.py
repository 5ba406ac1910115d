"""Failures that users see as one line, with no traceback."""


class OptverifyError(Exception):
    """A mistake that the user can mend. The message names the cause, on one line."""


class SelfCheckError(OptverifyError):
    """Our score of an output is not the search's, so no verdict can be trusted."""
