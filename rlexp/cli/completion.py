"""Tab completion. Hydra writes the shell's side, and rlexp says what may come next."""

import glob
import os
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from rlexp.config.arguments import as_override, tidy
from rlexp.config.files import GROUPS
from rlexp.errors import UserError

_SHELLS = ("bash", "zsh", "fish")


def answer(wish: str, parsers: Mapping[str, ArgumentParser]) -> None:
    """`wish` is install=SHELL, uninstall=SHELL, or the query=SHELL that the shell sends at Tab."""
    action, _, shell = wish.partition("=")
    if action not in ("install", "uninstall", "query") or shell not in _SHELLS:
        raise UserError(f"Write -sc install=SHELL or uninstall=SHELL, for {', '.join(_SHELLS)}.")
    if action == "query":
        _, *words, last = f"{os.environ.get('COMP_LINE', 'rlexp ')}\0".split()
        last = last.removesuffix("\0")
        with suppress(UserError):  # the line so far is wrong, and `train` will say why
            offers = {o for o in _offers(parsers, words, last) if o.startswith(last)}
            print("\n".join(sorted(offers)))
        return

    from hydra.core.plugins import Plugins
    from hydra.plugins.completion_plugin import CompletionPlugin

    plugins: Any = Plugins.instance().discover(CompletionPlugin)
    getattr(next(p for p in plugins if p.provides() == shell)(config_loader=None), action)()


def _offers(parsers: Mapping[str, ArgumentParser], words: list[str], last: str) -> Iterator[str]:
    key, _, value = last.partition("=")
    if not words:
        yield from parsers
    elif last.startswith("-") and words[0] in parsers:
        yield from parsers[words[0]]._option_string_actions
    elif words[0] not in ("train", "tune") or words[-1] in ("--config", "--config-dir", "-cd"):
        yield from _paths(last)
    elif value.startswith((".", "/")):
        yield from (f"{key}={path}" for path in _paths(value))
    else:
        yield from _settings(words[1:], last)


def _paths(start: str) -> Iterator[str]:
    for path in glob.glob(f"{glob.escape(start)}*"):  # noqa: PTH207 (it keeps a leading ./)
        yield path.replace(os.sep, "/") + "/" * Path(path).is_dir()


def _settings(words: list[str], last: str) -> Iterator[str]:
    key, equals, value = last.partition("=")
    folders = [Path(b) for a, b in pairwise(words) if a in ("--config-dir", "-cd")]
    overrides = [word for word in words if "=" in word and not word.startswith("-")]
    if not equals:
        yield from (f"{group}=" for group in GROUPS)
        if len(key) > 1 and any(group.startswith(key) for group in GROUPS):
            return  # what follows takes seconds, since it imports torch

    from rlexp.config.compose import Composer, as_dict

    composer = Composer(folders)
    overrides = [o for o in tidy(overrides) if not composer.parse(o).is_sweep_override()]
    hydra = as_dict(composer.hydra_config(overrides), resolve=False)
    if key.startswith("hydra/") and not equals:
        yield from (f"hydra/{group}=" for group in composer.loader.list_groups("hydra"))
    elif key in GROUPS or key.startswith("hydra/"):
        earlier = value[: value.rfind(",") + 1]  # of a sweep
        options = composer.loader.get_group_options(key)
        yield from (f"{key}={earlier}{option}" for option in options)
    elif key.startswith("hydra."):
        yield from _keys_and_values(hydra, last)
    else:
        from rlexp.launch.resolve import Resolver

        run = Resolver(1).resolve(composer.compose(overrides)).config  # with the preset's keys
        yield from _keys_and_values(hydra | run.as_dict(), last)


def _keys_and_values(values: dict[str, Any], last: str, section: str = "") -> Iterator[str]:
    for name, value in values.items():
        key = f"{section}{name}"
        if isinstance(value, dict) and value:
            inside = last.startswith(f"{key}.")
            yield from _keys_and_values(value, last, f"{key}.") if inside else [f"{key}."]
        else:
            yield as_override(key, value) if "=" in last else f"{key}="
