"""The ways for a replay buffer to keep observations."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from rlexp.buffers.storage import allocate, read, write
from rlexp.core.spec import Spec
from rlexp.core.transition import Transition


class Pairs:
    """Each observation twice, as `obs` and as `next_obs`: quickest for vectors."""

    @staticmethod
    def bytes_per_step(spec: Spec) -> int:
        return 2 * math.prod(spec.obs_shape) * spec.obs_dtype.itemsize

    def __init__(self, spec: Spec, size: int) -> None:
        self.before = allocate(size, *spec.obs_shape, dtype=spec.obs_dtype)
        self.after = allocate(size, *spec.obs_shape, dtype=spec.obs_dtype)

    def add(self, slots: Tensor, step: Transition, starting: Tensor) -> None:
        write(self.before, slots, step.obs)
        write(self.after, slots, step.next_obs)

    def obs(self, slots: Tensor) -> Tensor:
        return read(self.before, slots)

    def next_obs(self, slots: Tensor) -> Tensor:
        return read(self.after, slots)


class Frames:
    """Each frame once. A transition keeps the numbers of its frames.

    Every step brings one new frame, which goes into a ring. An episode's first frame comes from
    no step, so it gets a place in `firsts` and a negative number, ~place. The place is given back
    when the ring comes round again, and is the next to be taken: memory that short episodes
    would need is never touched by long ones.
    """

    @staticmethod
    def bytes_per_step(spec: Spec) -> int:
        """All that is reserved, since any step may start an episode."""
        frame = math.prod(spec.obs_shape) * spec.obs_dtype.itemsize // spec.frame_stack
        return 2 * frame + 8 * (spec.frame_stack + 3)

    def __init__(self, spec: Spec, size: int) -> None:
        self.shape, self.depth, envs = spec.obs_shape, spec.frame_stack, spec.num_envs
        frame, ring = math.prod(self.shape) // self.depth, size + self.depth * envs
        self.ring = allocate(ring, frame, dtype=spec.obs_dtype)
        self.firsts = allocate(ring + envs, frame, dtype=spec.obs_dtype)
        self.numbers = allocate(size, self.depth + 1, dtype=torch.int64)
        self.stack = torch.zeros(envs, self.depth, dtype=torch.int64)  # of the current `obs`
        self.cursor = torch.arange(envs)
        self.taken = allocate(ring, dtype=torch.int64)  # the number of a first frame, or 0
        self.free = torch.arange(ring + envs)  # a stack of places for each env, interleaved
        self.top = torch.arange(envs)

    def add(self, slots: Tensor, step: Transition, starting: Tensor) -> None:
        envs = len(slots)
        expired = read(self.taken, self.cursor)
        self.top.sub_((expired < 0) * envs)
        place = torch.where(expired < 0, ~expired, self.free[self.top])
        self.free[self.top] = place
        self.top.add_(starting * envs)
        write(self.taken, self.cursor, torch.where(starting, ~place, 0))
        write(self.firsts, place, step.obs.view(envs, self.depth, -1)[:, -1])
        write(self.ring, self.cursor, step.next_obs.view(envs, self.depth, -1)[:, -1])

        stack = torch.where(starting[:, None], ~place[:, None], self.stack)
        numbers = torch.cat([stack, self.cursor[:, None]], 1)
        write(self.numbers, slots, numbers)
        self.stack.copy_(numbers[:, 1:])
        self.cursor.copy_((self.cursor + envs) % len(self.ring))

    def _stacked(self, numbers: Tensor) -> Tensor:
        first = read(self.firsts, (~numbers).clamp(min=0))
        later = read(self.ring, numbers.clamp(min=0))
        return torch.where(numbers[..., None] < 0, first, later).view(-1, *self.shape)

    def obs(self, slots: Tensor) -> Tensor:
        return self._stacked(read(self.numbers, slots)[:, :-1])

    def next_obs(self, slots: Tensor) -> Tensor:
        return self._stacked(read(self.numbers, slots)[:, 1:])


class Parts:
    """For vectors with pictures in them: each picture as `Frames` of bytes, the rest as `Pairs`."""

    @staticmethod
    def specs(spec: Spec) -> tuple[list[Spec], Spec]:
        shapes = zip(spec.layout.shapes, spec.pictures, strict=True)
        images = [replace(spec, obs_shape=shape, obs_dtype=p.dtype) for shape, p in shapes]
        return images, replace(spec, obs_shape=(spec.layout.rest_size,))

    @staticmethod
    def bytes_per_step(spec: Spec) -> int:
        images, rest = Parts.specs(spec)
        return sum(map(Frames.bytes_per_step, images)) + Pairs.bytes_per_step(rest)

    def __init__(self, spec: Spec, size: int) -> None:
        (images, rest), self.layout = self.specs(spec), spec.layout
        self.pictures = [Frames(image, size) for image in images]
        self.rest = Pairs(rest, size) if self.layout.rest_size else None

    def add(self, slots: Tensor, step: Transition, starting: Tensor) -> None:
        (images, rest), (next_images, next_rest) = map(self.layout.split, (step.obs, step.next_obs))
        for store, *pair in zip(self.pictures, images, next_images, strict=True):
            before, after = (_packed(image, store.ring.dtype) for image in pair)
            store.add(slots, step._replace(obs=before, next_obs=after), starting)
        if self.rest:
            self.rest.add(slots, step._replace(obs=rest, next_obs=next_rest), starting)

    def _joined(self, which: str, slots: Tensor) -> Tensor:
        images = [_unpacked(getattr(store, which)(slots)) for store in self.pictures]
        rest = getattr(self.rest, which)(slots) if self.rest else images[0].flatten(1)[:, :0]
        return self.layout.join(images, rest)

    def obs(self, slots: Tensor) -> Tensor:
        return self._joined("obs", slots)

    def next_obs(self, slots: Tensor) -> Tensor:
        return self._joined("next_obs", slots)


def _packed(image: Tensor, dtype: torch.dtype) -> Tensor:
    return (image * 255 + 0.5 if dtype == torch.uint8 else image).to(dtype).contiguous()


def _unpacked(image: Tensor) -> Tensor:
    return image / 255 if image.dtype == torch.uint8 else image.float()


def store_for(spec: Spec) -> type[Pairs | Frames | Parts]:
    if spec.pictures:
        return Parts
    return Frames if spec.image or spec.frame_stack > 1 else Pairs
