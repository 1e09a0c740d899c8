"""A run's env with some settings changed: a held-out one, or one that `rlexp eval` is given."""

from typing import Any

from rlexp.core.settings import PositiveCount, Settings
from rlexp.envs.settings import EnvSettings, Hidden, Wrappers


class EnvChanges(Settings):
    """What may differ from the training env. The others shape what the policy sees and does."""

    id: str = ""
    kwargs: dict[str, Any] | None = {}
    wrappers: Wrappers = []
    max_episode_steps: PositiveCount | None = None
    hide: Hidden = []
    seed_once: bool = False

    def __bool__(self) -> bool:
        return bool(self.model_fields_set)

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(include=self.model_fields_set)

    def seeded_as(self, seed_once: bool) -> "EnvChanges":
        """With what the trial found of the changed env, unless the user has said otherwise."""
        return self.model_validate({"seed_once": True} | self.as_dict()) if seed_once else self

    def applied_to(self, env: EnvSettings) -> EnvSettings:
        """`kwargs` are added to the env's own, and `kwargs=null` clears those."""
        changes = self.as_dict()
        if "kwargs" in changes:
            changes["kwargs"] = {} if self.kwargs is None else _merged(env.kwargs, self.kwargs)
        return EnvSettings.model_validate(env.model_dump() | changes)


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def is_same_world(first: EnvSettings, second: EnvSettings) -> bool:
    """Whether one can take over the other's state. Else that could bring its data along."""
    return (first.id, first.kwargs, first.wrappers) == (second.id, second.kwargs, second.wrappers)
