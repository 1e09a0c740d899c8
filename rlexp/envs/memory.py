"""What a Gymnasium env keeps in Python from one episode to the next, such as a curriculum's level.

A resume replays the current episode. This is how it learns whether that was enough.
"""

import json
from typing import Any

import gymnasium as gym
import xxhash

from rlexp.core.state import Snapshot, State
from rlexp.core.user_code import is_installed, package_of
from rlexp.envs.make import layers
from rlexp.runs.checkpoint import Checkpoint


class Memory:
    def __init__(self, env: gym.Env, name: str) -> None:
        """`env` is a new one. Objects of other packages, such as a table of data, are skipped."""
        own = {"gymnasium", "numpy", "torch", *(package_of(type(layer)) for layer in layers(env))}

        def is_foreign(value: Any) -> bool:
            return is_installed(type(value)) and package_of(type(value)) not in own

        self.state = State(env, name, is_foreign, all_arrays=False)
        start = {p: d for p, d in self.state.start.items() if not p.startswith("shared.")}
        self.start = xxhash.xxh3_64_hexdigest(json.dumps(start).encode())

    def save(self) -> Snapshot:
        changes, tensors = self.state.snapshot()
        return Snapshot(changes | {"": [self.start]}, tensors)

    def restore(self, saved: dict[str, Any], checkpoint: Checkpoint) -> list[str]:
        """Returns the names of what still differs."""
        wanted = {path: description for path, description in saved.items() if path}
        now = self.state.snapshot().changes
        undone = {path: self.state.start[path] for path in now.keys() & self.state.start.keys()}
        tensors, _ = self.state.rebuild(self._differences(undone | wanted, now))
        present = checkpoint.shapes()
        checkpoint.restore({name: tensor for name, tensor in tensors.items() if name in present})
        now = self.state.snapshot().changes
        left = [*self._differences(wanted, now), *(now.keys() - wanted.keys())]
        return sorted(left) + [".initial state"] * (saved[""] != [self.start])

    def _differences(self, wanted: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
        current = self.state.start | now
        return {p: d for p, d in wanted.items() if json.dumps(d) != json.dumps(current.get(p))}
