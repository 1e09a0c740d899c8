"""Tries a tensor env out as a batch, where mistakes show that one copy would hide."""

import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from rlexp.core.randomness import derive_seed, seed_globals
from rlexp.envs.build import make_envs
from rlexp.envs.settings import EnvSettings
from rlexp.envs.tensor_batch import TensorBatch

_COUNT, _WATCHED = 7, 2
_FEWEST_STEPS, _MOST_STEPS, _PATIENCE = 6, 1_000, 1.0  # it plays on to an episode's end, if quick


def try_a_batch(settings: EnvSettings) -> None:
    """Plays two batches side by side, which have only their first two envs in common."""
    first, second = (make_envs(settings, _COUNT, seed=0) for _ in range(2))
    assert isinstance(first, TensorBatch) and isinstance(second, TensorBatch)
    torch.manual_seed(seed := derive_seed("no one's own"))
    deadline, has_ended = time.monotonic() + _PATIENCE, False
    for step, (once, again) in enumerate(zip(_play(first, 0), _play(second, 1), strict=True), 1):
        has_ended |= bool(first.end[:_WATCHED].any())
        is_last = step >= _FEWEST_STEPS and (has_ended or time.monotonic() > deadline)
        if step <= 2 or is_last:  # before a reset can hide what a step has changed
            first.save()
        if torch.initial_seed() != seed:
            raise ValueError(
                "it seeds torch, which has no effect on its draws. Draw what is to stay fixed in "
                "__init__"
            )
        drew_alike = first.simulation.random.counter == second.simulation.random.counter
        if drew_alike and not torch.allclose(once, again, rtol=1e-4, equal_nan=True):
            raise ValueError(
                "what one env of a batch gets depends on the others. Look for a sum, mean, max or "
                "index that runs over the whole batch, as x.sum() does where x.sum(1) is meant"
            )
        if is_last or not drew_alike:
            break


def _play(envs: TensorBatch, variant: int) -> Iterator[Tensor]:
    """What the first two envs get at each step."""
    rows = torch.arange(_COUNT)
    for seed, which in ((variant + 1, rows >= 0), (0, rows < _WATCHED)):
        seed_globals(seed)
        envs.simulation.random.counter.fill_(derive_seed(seed))
        envs.reset(which)
    dice = [np.random.default_rng([row, variant * (row >= _WATCHED)]) for row in range(_COUNT)]
    for step in range(_MOST_STEPS):
        for row in range(_COUNT):
            mask = envs.arrays.mask[row] if envs.spec.masked else None
            envs.arrays.command[row] = np.ravel(envs.actions.sample(dice[row], mask))
        seed_globals(step)
        envs.step()
        envs.move_on(envs.finish_step(envs.limit)[0])
        envs.require_finite()
        results = envs.frame.flatten(1), envs.reward[:, None], envs.end[:, None]
        yield torch.cat([part[:_WATCHED].double() for part in results], 1)
        seed_globals(step)
        envs.reset(envs.end)
