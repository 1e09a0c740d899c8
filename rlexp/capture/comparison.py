"""Whether a replay wrote what eager torch wrote, allowing for rounding."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from torch import Tensor

from rlexp.capture.native import Program

_LARGEST_NUDGED = 2**23  # elements; anything larger is a replay buffer
_NUDGES = 8


def replays_rightly(program: Program) -> bool:
    """Undo the call that was just recorded, and replay it. Eager's result stays if they differ."""
    writes = program.recording.writes
    expected = writes.read()
    writes.undo()
    before = writes.read()
    program.run(1, None)
    replayed = writes.read()
    if all(map(agree, before, expected, replayed)) or _turns_on_rounding(program, before, replayed):
        return True
    writes.undo()
    writes.write(expected)
    return False


def _turns_on_rounding(program: Program, before: list[Tensor], replayed: list[Tensor]) -> bool:
    """Whether an argmax was tied, or the replay disagrees even with itself when its inputs change
    in the last digit. A mismatch then says nothing."""
    recording, sensitive = program.recording, False
    if any(map(nearly_tied, recording.choices)):
        return True
    for attempt in range(_NUDGES):
        recording.writes.undo()
        with nudged(recording.floats(), attempt):
            program.run(1, None)
            sensitive = sensitive or not all(map(agree, before, replayed, recording.writes.read()))
            recording.writes.undo()
    program.run(1, None)
    return sensitive


@contextmanager
def nudged(tensors: list[Tensor], seed: int) -> Iterator[None]:
    """Change each number by a few units in its last place, for a while."""
    arrays = [tensor.numpy() for tensor in tensors if tensor.numel() <= _LARGEST_NUDGED]
    originals, random = [array.copy() for array in arrays], np.random.default_rng(seed)
    try:
        for array in arrays:
            array *= 1 + 1e-6 * random.uniform(-1, 1, array.shape)
        yield
    finally:
        for array, original in zip(arrays, originals, strict=True):
            array[:] = original


def nearly_tied(scores: Tensor) -> bool:
    """Whether rounding could decide which is largest along the last axis."""
    if not scores.is_floating_point() or scores.shape[-1:] < (2,):
        return False
    first, second = scores.topk(2).values.unbind(-1)
    return bool((first - second <= 1e-5 * first.abs()).any())


def agree(before: Tensor, expected: Tensor, actual: Tensor) -> bool:
    old, wanted, got = (tensor.numpy().ravel() for tensor in (before, expected, actual))
    if not expected.is_floating_point() or np.array_equal(wanted, got):
        return np.array_equal(wanted, got)
    finite = np.isfinite(wanted)
    if not np.array_equal(finite, np.isfinite(got)):
        return False
    old, wanted, got = (values[finite].astype(float) for values in (old, wanted, got))
    change = np.linalg.norm((wanted - old)[np.isfinite(old)])
    rounding = 1e-5 * (1 + np.linalg.norm(wanted))
    errors = np.abs(wanted - got)
    if (error := np.linalg.norm(errors)) <= 0.01 * change + rounding:
        return True
    # Adam turns the rounding in a gradient near 0 into a whole step, so a few may differ more.
    most = np.sort(errors)[: len(errors) - len(errors) // 50]
    return bool(error <= 0.2 * change and np.linalg.norm(most) <= 0.01 * change + rounding)
