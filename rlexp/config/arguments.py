"""Tidies overrides as people type them into what Hydra's grammar accepts."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rlexp.core.shell import split_words
from rlexp.errors import UserError

_ALWAYS_TEXT = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
_BUDGETS = ("steps", "episodes")
_QUOTED = re.compile(r"""(['"]).*\1""", re.DOTALL)
_WINDOWS_PATH = re.compile(r"\b[A-Za-z]:\\|(?<![\w\\])\\\\\w")  # C:\ or \\server
_PIECE = re.compile(r"""'[^']*'|"[^"]*"|[^,\[\]{}'"]+""")
_SECTION = re.compile(r"algo|env|network|device|search|search\.(algo|env|network)")
_AS_TYPED = re.compile(r"algo|env|network|seed|search\..*")  # their text is never just text
_TAKES_A_LIST = re.compile(r".*(hidden|wrappers)|cases|(report|tune|hydra|search)\..*")

Overrides = str | Sequence[str] | Mapping[str, Any]


def quote(text: str) -> str:
    # Backslashes are special only before a quote, the closing one included.
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + "\\'" * len(m[2]), text) + "'"


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def is_for_hydra(override: str) -> bool:
    return key_of(override).startswith(("hydra.", "hydra/"))


def _needs_quotes(text: str) -> bool:
    """Hydra's grammar knows only ASCII, and would take a path's backslashes for escapes."""
    return not text.isascii() or bool(_WINDOWS_PATH.search(text))


def _quote_if_needed(piece: re.Match[str]) -> str:
    plain = _QUOTED.fullmatch(piece[0]) or not _needs_quotes(piece[0])
    return piece[0] if plain else quote(piece[0].strip())


def tidy(overrides: Iterable[str]) -> list[str]:
    """One override for each key, the last one typed."""
    tidied = {}
    for override in overrides:
        key, equals, value = (part.strip() for part in override.partition("="))
        if not (equals and key) and not key.startswith("~"):
            raise UserError(
                f"Can't read {override!r}. Write a setting as key=value, with no spaces."
            )
        if key in _ALWAYS_TEXT and not _QUOTED.fullmatch(value):
            value = quote(value.replace(os.sep, "/"))  # a backslash would escape a ${ after it
        elif _needs_quotes(value):
            value = _PIECE.sub(_quote_if_needed, value)
        # Every section is open and validated later, so Hydra's + is never needed.
        key = key if is_for_hydra(key) else key.lstrip("+")
        tidied[key_of(key)] = f"{key}{equals}{value}"
    if all(tidied.get(key, "=null").partition("=")[2] not in ("null", "") for key in _BUDGETS):
        raise UserError("Give one budget: either steps or episodes.")
    return list(tidied.values())


def from_python(given: Overrides, sweeps: bool = False) -> list[str]:
    """Overrides as a command takes them. Where it `sweeps`, a list in a dict is several values."""
    if isinstance(given, str):
        given = split_words(given)
    if not isinstance(given, Mapping):
        return [word for word in given if not (sweeps and word in ("-m", "--multirun"))]
    overrides = []
    for key, value in given.items():
        value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's
        if isinstance(value, Mapping) and _SECTION.fullmatch(key):
            overrides += from_python({f"{key}.{k}": item for k, item in value.items()}, sweeps)
        elif isinstance(value, str) and _AS_TYPED.fullmatch(key):
            overrides.append(f"{key}={value}")
        elif key.startswith("search.") and isinstance(value, tuple) and len(value) == 2:
            ends = ",".join(map(_written, value))
            raise UserError(
                f'{key}: write "log({ends})" or "uniform({ends})" for all that lies between, or '
                f"[{ends}] for just those two."
            )
        elif isinstance(value, range) and sweeps and value.step == 1:
            overrides.append(f"{key}=range({value.start},{value.stop})")
        elif sweeps and _is_several(key, value):
            if not value:
                raise UserError(f"{key} has no values to sweep over.")
            choices = (as_override(key, item).partition("=")[2] for item in value)
            overrides.append(f"{key}={','.join(choices)}")
        else:
            overrides.append(as_override(key, value))
    return overrides


def _is_several(key: str, value: Any) -> bool:
    if not isinstance(value, list | tuple | range):
        return False
    is_nested = bool(value) and all(isinstance(item, list | tuple) for item in value)
    return is_nested or not _TAKES_A_LIST.fullmatch(key)


def as_override(key: str, value: Any) -> str:
    return f"{key}={value if isinstance(value, str) and value.isidentifier() else _written(value)}"


def _written(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_written, value)) + "]"
    if isinstance(value, type):
        home: Any = sys.modules.get(value.__module__)
        if not home or vars(home).get(value.__name__) is not value:
            raise UserError(
                f"{value.__name__} has to be defined at the top level of a file or a cell. If it "
                "has been defined again since, pass the new class."
            )
        return f"{value.__module__}:{value.__name__}"
    if isinstance(value, str | os.PathLike):
        return quote(os.fspath(value))
    return "null" if value is None else str(value)
