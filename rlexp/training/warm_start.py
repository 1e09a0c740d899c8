"""`init_from`: a new run starts from the networks and the normaliser of an earlier one.

Only that run's tensors and plain values are read. None of the code that it names is imported.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from rlexp.algos.base.agent import Agent
from rlexp.config.schema import RunConfig
from rlexp.core.holdings import only_learns, walk
from rlexp.core.shared import users_functions
from rlexp.core.user_code import names_in
from rlexp.errors import UserError
from rlexp.networks.target import Target
from rlexp.runs.checkpoint import Checkpoint
from rlexp.runs.folder import RunFolder, find_runs
from rlexp.training.saving import best_is_earlier, names_for_acting, open_checkpoint

# With another value, the same weights would mean something else.
_MEANING = (
    *("network.activation", "algo.normalise_observations", "env.origin", "env.hide"),
    *("network.layer_norm", "algo.normalise_rewards", "env.reward_scale"),
    *("algo.distribution", "algo.v_min", "algo.v_max"),
)
_SHAPE = (
    *("algo.name", "network.torso", "network.hidden", "network.memory", "network.memory_size"),
    *("algo.critic_hidden", "env.id", "env.frame_stack", "env.n_actions"),
)
# These are learned, but the setting that they start from is the user's to change.
_STARTS_FROM = {"agent.actor.log_std": "algo.initial_std", "agent.log_alpha.0": "algo.alpha"}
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
        if setting(self.theirs, "network.torso"):  # format 1 had no such key
            self.theirs["network"].setdefault("layer_norm", False)
        if config.init_best and setting(self.theirs, "eval.episodes") == 0:
            raise UserError(f"init_best: {self.run.path} had eval.episodes=0, so it has no best.")
        self.is_best = config.init_best and best_is_earlier(saved, self.run.info())
        self.prefix = "best." if self.is_best else ""
        self.wanted, self.fresh = self._match()
        self.as_set = [name for name in self.wanted if self._is_set_anew(name)]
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

    def _is_set_anew(self, name: str) -> bool:
        if not (key := _STARTS_FROM.get(name)):
            return False
        is_fixed = key == "algo.alpha" and getattr(self.config.algo, "alpha_lr", 1) == 0
        return is_fixed or bool(self._differences([key]))

    def _differences(self, keys: Iterable[str]) -> list[str]:
        ours = self.config.as_dict()
        pairs = {key: (setting(ours, key), setting(self.theirs, key)) for key in keys}
        return [
            f"{key} is {here} here and {there} there"
            for key, (here, there) in pairs.items()
            if here != there and not (key in _MEANING and None in (here, there))
        ]

    def _refusal(self, cause: str) -> UserError:
        differences = self._differences((*_SHAPE, *_MEANING))
        others = "".join(f" {each}." for each in differences if each not in cause)
        keep = f" To keep its settings, add --config {self.run.path / 'config.yaml'}"
        return UserError(
            f"init_from: {self.run.path} doesn't fit: {cause}.{others}{keep * bool(differences)}"
        )

    @property
    def step(self) -> int:
        return self.saved.values["progress"]["best_step" if self.is_best else "step"]

    def notes(self) -> Iterator[str]:
        yield f"starting from the policy of step {self.step:,} of {self.run.path}."
        for name in self.fresh:
            if not isinstance(getattr(self.agent, name, None), Target):
                yield f"the run of init_from has no {name}, so that starts afresh."
        for name in self.as_set:
            yield f"{_STARTS_FROM[name]} takes the place of what the run of init_from had learned."
        if setting(self.theirs, "env.masks") and not self.config.env.masks:
            yield "the run of init_from had action masks, and this one has none."

    def load(self) -> dict[str, Any]:
        """Returns what the new run records of where it came from."""
        taken = {self.prefix + n: t for n, t in self.wanted.items() if n not in self.as_set}
        self.saved.restore(taken)
        for name in self.fresh:
            if isinstance(target := getattr(self.agent, name, None), Target):
                target.follow()
        return {"run": self.run.path.as_posix(), "step": self.step, "checksum": self.saved.digest}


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
