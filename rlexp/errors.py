"""The errors that reach users as a message instead of a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The message names the cause and the fix."""


def suggest(word: str, options: Iterable[str]) -> str:
    """A sentence that names the nearest option, or else all of them."""
    options = sorted(options)
    if nearest := difflib.get_close_matches(word, options, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(options)}."
