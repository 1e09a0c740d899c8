"""What a policy relies on in its env. A run records it, to hold other envs against."""

from contextlib import closing
from typing import Any, NamedTuple, Self

import numpy as np

from rlexp.envs.batch import Envs
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.parts import Categories, Numbers
from rlexp.envs.settings import EnvSettings


class Interface(NamedTuple):
    parts: dict[str, str]  # of an observation, in order, each with its size
    actions: str  # how many
    action_range: str

    @classmethod
    def of(cls, envs: Envs) -> Self:
        actions, parts = envs.actions, {part.name: _size(part) for part in envs.observations.parts}
        size = f"{' x '.join(map(str, actions.choices))} choices"
        ends = [getattr(actions.space, end, 0) for end in ("low", "high", "start")]
        low, high, start = (_listed(end) for end in ends)
        within = f"from {low} to {high}" if hasattr(actions.space, "low") else f"from {start}"
        return cls(parts, size if actions.choices else f"{actions.size} numbers", within)

    @classmethod
    def of_settings(cls, settings: EnvSettings) -> Self:
        with closing(GymEnvs(settings, 1, 0)) as envs:
            return cls.of(envs)

    @classmethod
    def recorded(cls, info: dict[str, Any]) -> Self | None:
        """From run.json. Format 1 has none, and is checked by the shapes of its tensors alone."""
        match info.get("interface"):
            case {"parts": dict(parts), "actions": str(actions), "action_range": str(within)}:
                return cls(parts, actions, within)
        return None

    def misfit(self, trained: "Interface") -> str | None:
        """Why a policy that was `trained` on the other would misread this env. Parts go by their
        place, so one may be renamed. Their bounds may differ, as they do with the data."""
        names = zip(self.parts, trained.parts, strict=False)
        has_moved = any(a != b and (a in trained.parts or b in self.parts) for a, b in names)
        if has_moved or [*self.parts.values()] != [*trained.parts.values()]:
            ours, theirs = (
                ", ".join(map("%s %s".__mod__, i.parts.items())) for i in (self, trained)
            )
            order = " Their order counts, and a Dict may sort its keys." * has_moved
            return f"the observation has {ours} here, and had {theirs} in training.{order}"
        if self.actions != trained.actions:
            return f"an action has {self.actions} here, and had {trained.actions} in training."
        return None

    def rescaling(self, trained: "Interface") -> str:
        if self.action_range == trained.action_range:
            return ""
        return f"actions go {self.action_range} here, and went {trained.action_range} in training."


def _size(part: Numbers) -> str:
    if isinstance(part, Categories):
        return f"({' and '.join(f'{r.start} to {r.stop - 1}' for r in part.ranges)})"
    return f"{list(part.shape)}{' in bytes' if part.is_in_bytes else ''}"


def _listed(numbers: Any) -> str:
    texts = [f"{number:g}" for number in np.ravel(numbers)]
    return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"
