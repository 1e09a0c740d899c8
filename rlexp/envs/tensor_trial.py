"""Tries a tensor env out as a batch, where mistakes show that one copy would hide."""

import numpy as np
import torch
from torch import Tensor

from rlexp.core.randomness import seed_globals
from rlexp.envs.build import make_envs
from rlexp.envs.settings import EnvSettings
from rlexp.envs.tensor_batch import TensorBatch

_COUNT, _STEPS = 7, 6


def try_a_batch(settings: EnvSettings) -> None:
    """Plays twice. The second time, all the envs but the first two have other episodes."""
    for (draws, once), (other_draws, again) in zip(
        _play(settings, 0), _play(settings, 1), strict=True
    ):
        if draws != other_draws:  # then the first two aren't expected to repeat either
            return
        if not torch.allclose(once, again, rtol=1e-4, equal_nan=True):
            raise ValueError(
                "what one env of a batch gets depends on the others. Look for a sum, mean, max or "
                "index that runs over the whole batch, as x.sum() does where x.sum(1) is meant"
            )


def _play(settings: EnvSettings, variant: int) -> list[tuple[int, Tensor]]:
    """For each step: how much has been drawn, and what the first two envs got."""
    envs, seen = make_envs(settings, _COUNT, seed=0), []
    assert isinstance(envs, TensorBatch)
    counter = envs.simulation.random.counter
    seed_globals(variant + 1)
    counter.fill_(variant + 1)
    envs.reset(torch.ones(_COUNT, dtype=torch.bool))
    seed_globals(0)
    counter.zero_()
    envs.reset(torch.arange(_COUNT) < 2)
    for step in range(_STEPS):
        for row in range(_COUNT):
            dice = np.random.default_rng([step, row, variant * (row >= 2)])
            action = envs.actions.sample(dice, envs.arrays.mask[row] if envs.spec.masked else None)
            envs.arrays.command[row] = np.ravel(action)
        envs.step()
        envs.move_on(envs.finish_step(envs.limit)[0])
        envs.require_finite()
        results = envs.frame.flatten(1), envs.reward[:, None], envs.end[:, None]
        seen.append((int(counter), torch.cat([part[:2].double() for part in results], 1)))
        envs.reset(envs.end)
    envs.save()
    return seen
