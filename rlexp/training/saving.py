"""What a checkpoint holds of an agent, and how it gets back into a new one."""

import math
from collections.abc import Callable
from pathlib import Path
from random import _inst as python_generator
from typing import Any

import numpy as np
import torch

from rlexp.algos.base.agent import Agent
from rlexp.algos.base.lookup import look_up_states
from rlexp.core.descriptions import describe, make
from rlexp.core.holdings import only_learns
from rlexp.core.shared import users_functions
from rlexp.core.state import Snapshot, State
from rlexp.core.user_code import functions_of, is_users, names_reached
from rlexp.errors import UserError
from rlexp.runs.checkpoint import Checkpoint
from rlexp.training import format_1

_GLOBAL_GENERATORS = {
    "python": python_generator,
    "numpy": np.random.mtrand._rand,
    "torch": torch.default_generator,
}


def _generators() -> dict[str, Any]:
    """On a GPU, dropout and the like draw from its own generator."""
    if not torch.cuda.is_initialized():
        return _GLOBAL_GENERATORS
    return _GLOBAL_GENERATORS | {"cuda": torch.cuda.default_generators[torch.cuda.current_device()]}


def global_generators() -> dict[str, Any]:
    return {name: describe(generator) for name, generator in _generators().items()}


def restore_global_generators(saved: dict[str, Any]) -> None:
    for name, generator in _generators().items():
        if name in saved:
            make(saved[name], generator, {})


def open_checkpoint(run: Path, agent: Agent) -> Checkpoint | None:
    """The run's checkpoint, if it has one, in today's format. `agent` is a new one of that run."""
    if not Checkpoint.exists(run / "checkpoint"):
        return None
    format_1.upgrade(saved := Checkpoint(run / "checkpoint"), agent)
    if not saved.small.get("agent.normalise.exempt", torch.tensor(True)).all():
        look_up_states(agent, False)  # a run that began in format 1 normalises them
    return saved


def saved_envs(saved: Checkpoint) -> list[Snapshot]:
    changes = enumerate(saved.values["envs"])
    return [Snapshot(described, saved.tensors(f"member{i}.")) for i, described in changes]


def env_of_policy(saved: Checkpoint, best: bool) -> Snapshot:
    """The first training env, as it was when that policy was kept."""
    if best and (changes := saved.values.get("best_env")):
        return Snapshot(changes, saved.tensors("best_env."))
    return next(iter(saved_envs(saved)), Snapshot({}, {}))


def best_is_earlier(saved: Checkpoint, info: dict[str, Any]) -> bool:
    """Whether the policy that was kept as the best beats the last one. `info` is run.json."""
    best = saved.values["progress"]["best_return"]
    return best is not None and best > info.get("final", {}).get("return_mean", -math.inf)


def names_for_acting(agent: Agent) -> set[str]:
    """Every name that the user's code may use on the way to a greedy action."""
    own = [pair for kind in type(agent).__mro__ for pair in functions_of(kind)]
    functions = own + [(function.__name__, function) for function in users_functions(agent)]
    return names_reached({"greedy", "forward", "__call__", "<lambda>"}, functions)


def policy_state(agent: Agent) -> State:
    """All of a new agent but its buffers and optimisers, unless it acts on those too."""
    names = names_for_acting(agent) if is_users(type(agent)) else set()
    needed = [value for name, value in vars(agent).items() if name in names]
    return State(
        agent, "agent", lambda part: only_learns(part) and all(part is not n for n in needed)
    )


def prefixed(snapshot: Snapshot, prefix: str) -> dict[str, torch.Tensor]:
    return {f"{prefix}{name}": tensor for name, tensor in snapshot.tensors.items()}


def restore_for_training(state: State, saved: Checkpoint) -> None:
    restored = _restore(state, saved, saved.values["agent"])
    for name in sorted(saved.shapes().keys() - restored):
        if name.startswith("agent.") and name.endswith(("weight", "bias")):
            raise UserError(
                f"The checkpoint in {saved.folder} holds {name}, which this code lacks."
            )


def restore_policy(agent: Agent, saved: Checkpoint, best: bool) -> None:
    """What acting can't depend on may be missing."""
    names = names_for_acting(agent) | {"normalise"}

    def matters(path: str) -> bool:
        kind, *parts = path.split(".")
        is_of_gradients = parts[-1:] in (["hooks"], ["_backward_hooks"])
        return not is_of_gradients and not names.isdisjoint(parts[:1] if kind == "agent" else parts)

    changes = saved.values["best" if best else "agent"]
    _restore(policy_state(agent), saved, changes, "best." if best else "", matters)


def _restore(
    state: State,
    saved: Checkpoint,
    changes: dict[str, Any],
    prefix: str = "",
    matters: Callable[[str], bool] = lambda path: True,
) -> set[str]:
    """Put a snapshot into a new agent, and return the names of its tensors. Refuses if something
    that `matters` would be lost."""
    try:
        with torch.device(state.root.device):
            tensors, lost = state.rebuild(changes)
    except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(
            f"The checkpoint in {saved.folder} doesn't fit this code: {error}"
        ) from None
    for path in filter(matters, lost):
        holder, _, name = path.removeprefix("shared.").rpartition(".")
        raise UserError(
            f"{saved.folder.parent} can't be restored: a checkpoint can't keep {holder}.{name}. "
            "It keeps tensors, arrays, numbers, text, random generators, and containers and "
            "objects of those, but no hook, function or iterator that changes during a run. "
            "If training doesn't depend on it, add "
            f'transient = ("{name}",) to its class or module.'
        )
    present = saved.shapes()
    targets = {prefix + n: t for n, t in tensors.items() if prefix + n in present or matters(n)}
    saved.restore(targets)
    return set(targets)
