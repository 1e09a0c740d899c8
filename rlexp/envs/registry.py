"""Finds the env that an id names, or the likely reason why there is none."""

import difflib
import re
import sys
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlexp.core.plugins import import_module
from rlexp.envs.as_gymnasium import AsGymnasium
from rlexp.envs.tensor_env import TensorEnv
from rlexp.errors import UserError, require_extra, suggest

_OLD_GYM = (
    "the old gym package. rlexp needs Gymnasium: write `import gymnasium as gym`, let reset take a "
    "seed and return (obs, info), and let step return five values."
)


def tensor_class(reference: str) -> type[TensorEnv] | None:
    module, _, name = reference.rpartition(":")
    kind = getattr(import_module(module), name, None) if module else None
    return kind if isinstance(kind, type) and issubclass(kind, TensorEnv) else None


def registration(reference: str) -> EnvSpec:
    """For `Id`, `module:Id` or `module:Class`."""
    module, _, name = reference.partition(":") if ":" in reference else ("", "", reference)
    members = vars(import_module(module)) if module else {}
    if tensor_kind := tensor_class(reference):
        return EnvSpec(name, entry_point=partial(AsGymnasium, tensor_kind))
    if isinstance(kind := members.get(name), type) and issubclass(kind, gym.Env):
        return EnvSpec(name, entry_point=kind)  # type: ignore[arg-type]
    if name.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        require_extra("minatar", "minatar")
        import_module("minatar.gym").register_envs()
    if name.startswith("ALE/") or "NoFrameskip" in name:
        require_extra("ale_py", "atari")
    if name not in gym.registry and find_spec("ale_py"):
        import_module("ale_py")
    if name not in gym.registry:
        raise UserError(f"Gymnasium has no env {name}. {_likely_cause(module, name, members)}")
    if "gymnasium.envs.box2d" in str(gym.registry[name].entry_point):
        require_extra("Box2D", "box2d")
    return gym.registry[name]


def _likely_cause(module: str, name: str, members: dict) -> str:
    old_gym = sys.modules.get("gym", gym)
    if old_gym is not gym and name in getattr(getattr(old_gym, "envs", None), "registry", ()):
        return f"It is registered in {_OLD_GYM}"
    if isinstance(kind := members.get(name), type):
        if any(base.__module__.startswith("gym.") for base in kind.__mro__):
            return f"That class is built on {_OLD_GYM}"
        return f"{module}:{name} has to be a subclass of gymnasium.Env or rlexp.envs.TensorEnv."
    kinds = {n: c for n, c in members.items() if isinstance(c, type) and c is not TensorEnv}
    classes = [n for n, c in kinds.items() if issubclass(c, gym.Env | TensorEnv)]
    if (stem := name.rpartition("-v")[0]) in classes:
        return f"{module} never registers it. Name the class itself: env.id={module}:{stem}"
    if difflib.get_close_matches(name, [*gym.registry, *classes], cutoff=0.8):
        return suggest(name, [*gym.registry, *classes])
    if module:
        own = [i for i, spec in gym.registry.items() if module in str(spec.entry_point)]
        return f"Importing {module} doesn't register it. {suggest(name, own + classes, 8)}"
    if re.fullmatch(r"(\w+\.)+\w+", name):
        return f"Put a colon between a module and its class: env.id={':'.join(name.rsplit('.', 1))}"
    home = next(_modules_that_mention(name), "MODULE")
    return (
        "An env of yours, or of another package, is registered only once its module is imported. "
        f"Put that first: env.id={home}:{name}"
    )


def _modules_that_mention(name: str) -> Iterator[str]:
    """Files in the current folder, and then installed packages that build on Gymnasium."""
    files = {path.stem: [path] for path in sorted(Path().glob("*.py"))}
    for package in metadata.distributions():
        needs_gymnasium = any(re.match("gymnasium", need, re.I) for need in package.requires or ())
        for file in (package.files or ()) if needs_gymnasium else ():
            if file.suffix == ".py" and file.parts[0] not in ("rlexp", ".."):
                files.setdefault(file.parts[0].removesuffix(".py"), []).append(Path(file.locate()))
    # Packages often build their ids from pieces, so its first word is the next best sign.
    for wanted in (name, re.split(r"[-/]|(?<=[a-z]{4})(?=[A-Z][a-z]+-)", name)[0]):
        text = re.compile(rb"""(["']|class )""" + re.escape(wanted.encode()))
        for module, paths in files.items():
            if any(path.is_file() and text.search(path.read_bytes()) for path in paths):
                yield module


def is_known(reference: str) -> bool:
    """Whether it is one of Gymnasium's, ALE's or MinAtar's own, which rlexp is tested with."""
    return str(registration(reference).entry_point).startswith(
        ("gymnasium.envs.", "ale_py.", "minatar.")
    )


def is_taxi(reference: str) -> bool:
    """Of the known envs, it alone offers a mask."""
    return str(registration(reference).entry_point).startswith("gymnasium.envs.toy_text.taxi:")
