"""Checkpoints what a user's agent keeps outside tensors: numbers, NumPy arrays and generators."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlexp.algos.base.agent import Agent
from rlexp.capture.python_state import GENERATORS, PythonState, reachable
from rlexp.errors import UserError
from rlexp.runs.checkpoint import Checkpoint

_NUMBER = bool | int | float | np.bool_ | np.integer | np.floating | None


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _describe(value: Any) -> tuple[str, Any]:
    """Its kind, which must be the same in a new agent, and its content as JSON."""
    if isinstance(value, _NUMBER):
        return "number", _plain(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return f"array {value.dtype} {value.shape}", None
    if isinstance(value, np.random.Generator):
        return "generator", _plain(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return "legacy generator", _plain(value.get_state(legacy=False))
    if isinstance(value, random.Random):
        return "Python generator", value.getstate()
    return "other", None


def changed_values(agent: Agent, at_start: PythonState) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """What differs from a new agent, and the content of the arrays among it."""
    found = reachable(agent) | GENERATORS
    paths = PythonState(agent, generators=True).changes(at_start)
    values = {path: _describe(found[path]) for path in paths if not torch.is_tensor(found[path])}
    arrays = [path for path, (kind, _) in values.items() if kind.startswith("array")]
    return values, {f"python.{path}": torch.from_numpy(found[path].copy()) for path in arrays}


def restorers(agent: Agent, saved: Checkpoint) -> list[Callable[[], None]]:
    """The calls that put saved values into a new agent. Refuses if any would be lost."""
    found, calls = reachable(agent) | GENERATORS, list[Callable[[], None]]()
    for path, (kind, content) in saved.values["python"].items():
        if _is_transient(path, found):
            continue
        parent, _, name = path.rpartition(".")
        holder = found.get(parent, ())
        value = found.get(path, getattr(type(holder), name, ...))
        if kind == "other" or kind != _describe(value)[0] or isinstance(holder, tuple):
            raise UserError(
                f"{saved.folder.parent} can't be resumed: a checkpoint can't keep {path}. Use a "
                "tensor, a number or a NumPy array, made in __init__. If training doesn't depend "
                f'on it, add transient = ("{name}",) to its class or module.'
            )
        if kind == "number":
            calls.append(partial(_set_number, holder, name, content))
        elif kind.startswith("array"):
            calls.append(partial(_fill_array, value, saved, f"python.{path}"))
        else:
            calls.append(partial(_set_generator, value, content))
    return calls


def _is_transient(path: str, found: dict[str, Any]) -> bool:
    names = path.split(".")
    holders = (found.get(".".join(names[:depth])) for depth in range(len(names)))
    return any(n in getattr(h, "transient", ()) for n, h in zip(names, holders, strict=True))


def _set_number(holder: Any, name: str, number: Any) -> None:
    if not isinstance(number, _NUMBER):  # the folder may be someone else's
        raise UserError(f"The checkpoint is damaged: {name} is not a number.")
    if isinstance(holder, dict | list):
        keys = holder if isinstance(holder, dict) else range(len(holder))
        holder[next(key for key in keys if str(key) == name)] = number
    else:
        setattr(holder, name, number)


def _fill_array(array: np.ndarray, saved: Checkpoint, name: str) -> None:
    content = array.copy()
    saved.restore({name: torch.from_numpy(content)})
    array[...] = content


def _set_generator(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        version, words, spare = state
        generator.setstate((version, tuple(words), spare))
