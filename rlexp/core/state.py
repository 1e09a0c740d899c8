"""An object's state: its tensors and arrays, and each Python value that has changed since.

So that a user's agent needs no code to be saved, that includes its closures, the attributes of its
classes, and the globals that their functions name.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlexp.core.descriptions import Description, describe
from rlexp.core.holdings import Skip, walk
from rlexp.core.rebuilding import Rebuilder
from rlexp.core.shared import shared_places


class Snapshot(NamedTuple):
    changes: dict[str, Description]
    tensors: dict[str, Tensor]  # not copies

    def copy(self) -> "Snapshot":
        return self._replace(tensors={name: t.clone() for name, t in self.tensors.items()})


class State:
    def __init__(self, root: Any, name: str, skip: Skip = lambda _: False) -> None:
        """Make this while `root` is new. What `skip` accepts is no part of the state."""
        self.root, self.name, self.skip = root, name, skip
        self.shared = shared_places(root, skip)
        self.start = {path: description for path, _, description in self._described()}

    def values(self) -> Iterator[tuple[str, Any]]:
        seen: dict[int, Any] = {}
        yield from walk(self.root, self.name, seen, self.skip)
        for path, (scope, name) in self.shared.items():
            yield from walk(vars(scope).get(name), path, seen, self.skip)

    def _described(self) -> Iterator[tuple[str, Any, Description]]:
        """A tensor that is a view of an earlier one says where it lies in that."""
        bases: dict[int, str] = {}
        for path, value in self.values():
            description = describe(value)
            if isinstance(value, Tensor) and value.layout == torch.strided:
                storage = value.untyped_storage()
                if base := bases.get(storage._cdata):
                    description.append([base, value.stride(), value.storage_offset()])
                elif value.is_contiguous() and value.nbytes == storage.nbytes() > 0:
                    bases[storage._cdata] = path
            yield path, value, description

    def snapshot(self) -> Snapshot:
        changes, tensors = {}, {}
        for path, value, now in self._described():
            then = self.start.get(path, [None])
            if now != then or now[0] == "array":
                changes[path] = now
                if now[0] == then[0] == "holder":
                    now.append([key for key in then[2] if key not in now[2]])  # what it has lost
                elif now[0] == "array":
                    tensors[path] = torch.from_numpy(value.copy())
            if isinstance(value, Tensor):
                tensors[path] = value.detach()
        return Snapshot(changes, tensors)

    def rebuild(self, changes: dict[str, Description]) -> tuple[dict[str, Tensor], list[str]]:
        """Make these changes. Returns the tensors that are then to be filled, and the paths of
        the changes that couldn't be made."""
        rebuilder = Rebuilder(self.start, changes, [value for _, value in self.values()], self.skip)
        rebuilder.visit(self.root, self.name)
        for path, (scope, name) in self.shared.items():
            if (new := rebuilder.visit(old := vars(scope).get(name), path)) is not old:
                setattr(scope, name, new)
        return rebuilder.to_fill, rebuilder.lost
