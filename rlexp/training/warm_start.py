"""`init_from`: a new run starts from the networks and the normaliser of an earlier one.

Only that run's tensors and plain values are read. None of the code that it names is imported.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rlexp.algos.base.agent import Agent
from rlexp.config.arguments import as_override
from rlexp.config.schema import RunConfig
from rlexp.core.holdings import only_learns, walk
from rlexp.core.shared import users_functions
from rlexp.core.shell import command_line
from rlexp.core.user_code import names_in
from rlexp.errors import UserError
from rlexp.runs.checkpoint import Checkpoint
from rlexp.runs.folder import RunFolder, find_runs
from rlexp.training.saving import best_is_earlier, names_for_acting, open_checkpoint

# With another value, the same weights would mean something else.
_MEANING = (
    *("network.activation", "algo.normalise_observations", "env.origin"),
    *("algo.distribution", "algo.v_min", "algo.v_max"),
)
_SHAPE = (
    *("algo.name", "network.torso", "network.hidden", "network.memory", "network.memory_size"),
    *("algo.critic_hidden", "env.id", "env.frame_stack", "env.n_actions"),
)
_OF_ONE_RUN = ("agent.reward_scaler.running", "agent.step", "agent.finished_updates")


def source_run(name: str) -> RunFolder:
    path = Path(name).expanduser()
    try:
        first = find_runs(path)[0]
    except UserError as error:
        raise UserError(f"init_from: {error}") from None
    if first.path != path:
        raise UserError(f"init_from: {path} holds several runs. Choose one, such as {first.path}")
    return RunFolder(path.resolve())


def setting(config: dict[str, Any], key: str) -> Any:
    section, name = key.split(".")
    return config[section].get(name) if isinstance(config.get(section), dict) else None


class WarmStart:
    def __init__(self, config: RunConfig, agent: Agent) -> None:
        """Refuses a run that doesn't fit. `agent` is a new one."""
        self.config, self.agent, self.run = config, agent, source_run(str(config.init_from))
        if not (saved := open_checkpoint(self.run.path, agent)):
            raise UserError(f"init_from: {self.run.path} has no checkpoint.")
        self.saved: Checkpoint = saved
        self.theirs = self.run.config()
        if config.init_best and setting(self.theirs, "eval.episodes") == 0:
            raise UserError(f"init_best: {self.run.path} had eval.episodes=0, so it has no best.")
        self.is_best = config.init_best and best_is_earlier(saved, self.run.info())
        self.prefix = "best." if self.is_best else ""
        self.wanted, self.fresh = self._match()
        if differences := self._differences(_MEANING):
            raise self._refusal(f"its weights mean something else, since {differences[0]}")

    def _match(self) -> tuple[dict[str, Tensor], list[str]]:
        """The tensors to fill, and the networks that the other run lacks and acting can spare."""
        shapes = {
            name.removeprefix(self.prefix): shape
            for name, shape in self.saved.shapes().items()
            if name.startswith(f"{self.prefix}agent.")
        }
        own, acting = _learned_tensors(self.agent), names_for_acting(self.agent)
        fresh = sorted({*map(_holder, own)} - {*map(_holder, shapes)} - acting - {"normalise"})
        wanted = {name: tensor for name, tensor in own.items() if _holder(name) not in fresh}
        weights = [name for name in shapes if name.endswith((".weight", ".bias"))]
        spare = [name for name in weights if _holder(name) in {*map(_holder, wanted)}]
        for name in [*wanted, *spare]:
            here = list(wanted[name].shape) if name in wanted else None
            if here != (there := shapes.get(name)):
                raise self._refusal(
                    f"{name.removeprefix('agent.')} {_has(here)} here and {_has(there)} there"
                )
        return wanted, fresh

    def _differences(self, keys: Iterable[str]) -> list[str]:
        ours = self.config.as_dict()
        pairs = {key: (setting(ours, key), setting(self.theirs, key)) for key in keys}
        return [
            f"{key} is {here} here and {there} there"
            for key, (here, there) in pairs.items()
            if here != there and not (key in _MEANING and None in (here, there))
        ]

    def _refusal(self, cause: str) -> UserError:
        others = [d for d in self._differences((*_SHAPE, *_MEANING)) if d not in cause]
        source = as_override("init_from", self.run.path.as_posix())
        again = command_line(["rlexp", "train", "--config", self.run.path / "config.yaml", source])
        return UserError(
            f"init_from: {self.run.path} doesn't fit: {cause}. "
            + "".join(f"{difference}. " for difference in others)
            + f"To keep its settings, add your changes to: {again}"
        )

    def note(self) -> str:
        if not self.fresh:
            return ""
        return f"the run of init_from has no {' or '.join(self.fresh)}, so that starts afresh."

    def load(self) -> dict[str, Any]:
        """Returns what the new run records of where it came from."""
        with torch.no_grad():
            self.saved.restore({self.prefix + name: t for name, t in self.wanted.items()})
        step = self.saved.values["progress"]["best_step" if self.is_best else "step"]
        return {"run": self.run.path.as_posix(), "step": step, "checksum": self.saved.digest}


def _learned_tensors(agent: Agent) -> dict[str, Tensor]:
    """Those of its modules, and any other that the user's code acts on, such as a table."""
    mentioned = {name for f in users_functions(agent) for name in names_in(f.__code__)}
    tables = mentioned & names_for_acting(agent) - {"random", "noise", "epsilon_greedy", "grid"}
    parts = dict(walk(agent, "agent", {}, only_learns))
    modules = tuple(f"{path}." for path, part in parts.items() if isinstance(part, nn.Module))
    return {
        path: part.detach()
        for path, part in parts.items()
        if isinstance(part, Tensor) and path not in _OF_ONE_RUN
        if path.startswith(modules) or _holder(path) in tables
    }


def _holder(path: str) -> str:
    """The agent's attribute that holds it."""
    return path.split(".")[1]


def _has(shape: list[int] | None) -> str:
    return "is missing" if shape is None else f"has the shape {shape}"
