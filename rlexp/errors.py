"""The errors that reach users as a message instead of a traceback."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec


class UserError(Exception):
    """Bad input. The message names the cause and the fix."""


class TooLarge(UserError):
    """It doesn't fit in this machine's memory, but may fit in another's."""


class NotImported(UserError):
    """A run folder names code that the user hasn't agreed to run."""

    def __init__(self, modules: list[str]) -> None:
        self.modules = modules
        super().__init__(
            f"This run uses code from outside rlexp. If you trust it, pass imports={modules!r}."
        )


class RunFailed(Exception):
    """Training went wrong in a way that rlexp can name."""


def suggest(word: str, options: Iterable[str], at_most: int = 40) -> str:
    """A sentence that names the nearest option, or else lists them."""
    options = list(options)
    if nearest := difflib.get_close_matches(word, options, n=1):
        return f"Did you mean {nearest[0]}?"
    more = ", ..." if len(options) > at_most else "."
    return f"Choose from: {', '.join(sorted(options[:at_most]))}{more}" if options else ""


def require_extra(module: str, extra: str) -> None:
    if not find_spec(module):
        raise UserError(
            f'This needs the {extra} extra. In rlexp\'s folder, run: pip install ".[{extra}]"'
        )
