"""Turns `module:Name` in a config into a class, importing only what may be imported."""

import importlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from rlexp.core.user_code import is_installed
from rlexp.errors import NotImported, UserError, suggest

T = TypeVar("T")
_BUILT_IN = re.compile(r"(rlexp\.(algos|networks|envs)\.[a-z]\w*|gymnasium\.wrappers)")


def import_module(name: str) -> ModuleType:
    """A module that is installed or lies in the current folder."""
    if not re.fullmatch(r"\w+(\.\w+)*", name) or name.endswith(".py"):
        raise UserError(f"{name!r} isn't a module name. For the file my_code.py, write my_code.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(
            f"Can't import {name}: {error}. Its file must be in the current folder, or installed."
        ) from None
    top = sys.modules[name.partition(".")[0]]
    local = Path(f"{top.__name__}.py")
    if local.exists() and (top.__name__ in sys.stdlib_module_names or is_installed(top)):
        raise UserError(f"Your {local} is hidden by Python's module of that name. Rename the file.")
    return module


def load_class(reference: str, base: type[T], setting: str) -> type[T]:
    module_name, _, name = reference.partition(":")
    if not name:
        raise UserError(f"{setting} must look like module:Class, not {reference}.")
    members = vars(import_module(module_name))
    found = {n: c for n, c in members.items() if isinstance(c, type) and issubclass(c, base)}
    if name not in found:
        raise UserError(
            f"{setting}: {module_name} has no {base.__name__} named {name}. {suggest(name, found)}"
        )
    return found[name]


def user_modules(config: dict[str, Any]) -> list[str]:
    """The modules outside rlexp that building this config would import."""
    try:
        held_out = {"id": "", "wrappers": []} | config.get("eval", {}).get("env", {})
        references = [config["algo"]["agent"], config["network"]["torso"]]
        for env in (config["env"], held_out):
            references += [env["id"], *(wrapper["name"] for wrapper in env["wrappers"])]
        modules = {name.partition(":")[0] for name in references if ":" in name}
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"This run's config.yaml is damaged: {error!r}.") from None
    return sorted(module for module in modules if not _BUILT_IN.fullmatch(module))


def require_trust(configs: Iterable[dict[str, Any]], trusted: Iterable[str]) -> None:
    named = {module for config in configs for module in user_modules(config)}
    if missing := sorted(named - set(trusted)):
        raise NotImported(missing)
