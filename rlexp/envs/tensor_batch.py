"""A batch of tensor envs. Starting and stepping them is tensor code, so it can run natively."""

import math
from typing import Any

import torch
import xxhash
from gymnasium.spaces import Space

from rlexp.core.randomness import derive_seed
from rlexp.core.state import Snapshot, State
from rlexp.core.user_code import is_users
from rlexp.envs.batch import Envs
from rlexp.envs.settings import EnvSettings
from rlexp.envs.simulation import Simulation
from rlexp.envs.tensor_env import TensorEnv
from rlexp.errors import RunFailed

_MOST_ITEMS = 2_000  # a longer list is data


class TensorBatch(Envs):
    transient = (*Envs.transient, "fixed", "is_misfit")
    capturable = True

    def __init__(
        self, settings: EnvSettings, count: int, seed: int, env: TensorEnv, limit: int | None
    ) -> None:
        self.is_misfit = torch.tensor(False)  # whether an observation has left its space
        super().__init__(settings, count, seed, (env.observation_space, env.action_space), limit)
        self.simulation = Simulation(env, count)
        self.is_stock = not is_users(type(env))
        self.action_shape = env.action_space.shape or ()
        self.takes_floats = self.actions.space.dtype.kind == "f"
        self.fixed = {} if self.is_stock else self._what_the_env_keeps()

    def end_all(self) -> None:
        """These episodes get a seed of their own, whatever was played before."""
        super().end_all()
        self.simulation.random.counter.fill_(derive_seed(self.seed, int(self.arrays.episode[0])))

    def start(self) -> None:
        self.simulation.reset(self.end)
        self._see()

    def step(self) -> None:
        action = self.command.float() if self.takes_floats else self.command.round().long()
        results = self.simulation.step(action.view(-1, *self.action_shape))
        places = self.reward, self.terminated, self.truncated
        for place, result in zip(places, results, strict=True):
            place.copy_(result)
        self._see()
        self.is_faulty.logical_or_(~(self.reward.abs() < math.inf).all())
        if self.spec.masked:
            self.is_faulty.logical_or_(self.is_forbidden)

    def _see(self) -> None:
        obs, mask = self.simulation.observe()
        for part, raw in zip(self.observations.parts, self.raw, strict=True):
            values = self.simulation.rows(self.observations.pick(obs, part), part.name, part.shape)
            raw.copy_(values)
            if not self.is_stock and (fits := part.fits(values)) is not True:
                self.is_faulty.logical_or_(self.is_misfit.logical_or_(~fits))  # type: ignore[arg-type]
        if self.spec.masked:
            self.next_mask.copy_(self.simulation.rows(mask, "the mask", self.mask.shape[1:]))

    def require_finite(self) -> None:
        if self.arrays.is_faulty:
            if self.spec.masked:
                self.require_allowed()
            for reward in self.reward[~self.reward.isfinite()].tolist():
                raise RunFailed(f"the env gave a reward of {reward}")
            if self.is_misfit:
                raise RunFailed(f"the env's observation isn't in {self.observations.space}")
        super().require_finite()

    def unsaved(self) -> list[Any]:
        return [*super().unsaved(), self.simulation.env]

    def save(self) -> list[Snapshot]:
        """The state is all there is, provided that the env has kept nothing for itself."""
        now = {} if self.is_stock else self._what_the_env_keeps()
        if changed := [path for path in now if now[path] != self.fixed.get(path)]:
            raise RunFailed(
                f"{self.settings.id} changes {changed[-1].removeprefix('shared.')}, which its "
                "copies share and no checkpoint has. Keep all that changes in the state, and draw "
                "with torch.rand and its kin."
            )
        return [Snapshot({}, {})]

    def _what_the_env_keeps(self) -> dict[str, Any]:
        def skip(value: Any) -> bool:
            is_long = isinstance(value, list | tuple | dict) and len(value) > _MOST_ITEMS
            return is_long or isinstance(value, Space) or hasattr(value, "to_numpy")

        state = State(self.simulation.env, "self", skip)
        held = state.snapshot().tensors
        digests = {name: xxhash.xxh3_64_digest(t.numpy().tobytes()) for name, t in held.items()}
        return state.start | digests
