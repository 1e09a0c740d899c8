"""Images inside a Dict or a Tuple. They lie flat in the observation, among its other numbers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Picture(NamedTuple):
    start: int  # of its numbers, in one frame
    declared: tuple[int, ...]  # its shape in the env
    channels_last: bool
    seen: tuple[int, ...]  # channels, height and width
    dtype: torch.dtype  # the smallest that holds it. Bytes lie in the frame as 0 to 1

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.declared)

    def cut(self, frames: Tensor) -> Tensor:
        """From (rows, frames, numbers) to (rows, frames * channels, height, width)."""
        images = frames[:, :, self.start : self.stop].unflatten(2, self.declared)
        return (images.movedim(-1, -3) if self.channels_last else images).flatten(1, -3)

    def flat(self, images: Tensor) -> Tensor:
        """The reverse of `cut`."""
        if self.channels_last:
            *stack, _, _, channels = self.declared
            images = images.unflatten(1, (-1, *stack, channels)).movedim(-3, -1)
        return images.flatten(1).unflatten(1, (-1, self.stop - self.start))


class Layout:
    """Takes observations apart into their pictures and the rest, and puts them together again."""

    def __init__(self, pictures: Sequence[Picture], size: int, frames: int) -> None:
        self.pictures, self.frames = pictures, frames
        edges = [0, *(edge for p in pictures for edge in (p.start, p.stop)), size // frames]
        self.gaps = list(zip(edges[::2], edges[1::2], strict=True))  # around the pictures
        self.shapes = [(frames * p.seen[0], *p.seen[1:]) for p in pictures]
        self.rest_size = frames * sum(stop - start for start, stop in self.gaps)

    def split(self, obs: Tensor) -> tuple[list[Tensor], Tensor]:
        frames = obs.unflatten(1, (self.frames, -1))
        gaps = [frames[:, :, start:stop] for start, stop in self.gaps if stop > start]
        rest = torch.cat(gaps, 2).flatten(1) if gaps else obs[:, :0]
        return [picture.cut(frames) for picture in self.pictures], rest

    def join(self, images: Sequence[Tensor], rest: Tensor) -> Tensor:
        widths = [stop - start for start, stop in self.gaps]
        first, *gaps = rest.unflatten(1, (self.frames, sum(widths))).split(widths, 2)
        pieces = [first]
        for picture, image, gap in zip(self.pictures, images, gaps, strict=True):
            pieces += [picture.flat(image), gap]
        return torch.cat([piece for piece in pieces if piece.shape[2]], 2).flatten(1)
