"""Chooses the kind of batch that plays an env."""

from rlexp.envs.as_gymnasium import construct
from rlexp.envs.batch import Envs
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.make import time_limit
from rlexp.envs.parallel import ParallelEnvs
from rlexp.envs.registry import tensor_class
from rlexp.envs.settings import EnvSettings
from rlexp.envs.tensor_batch import TensorBatch
from rlexp.envs.twins import make_twin


def is_users_tensor_env(settings: EnvSettings) -> bool:
    """With wrappers, which are Python, it is played as a Gymnasium env."""
    return bool(tensor_class(settings.id)) and not settings.wrappers


def make_envs(settings: EnvSettings, count: int, seed: int, processes: int = 1) -> Envs:
    if (kind := tensor_class(settings.id)) and not settings.wrappers:
        env = construct(kind, **settings.kwargs)
    elif not (settings.twin and (env := make_twin(settings))):  # type: ignore[assignment]
        if (processes := min(processes, count)) > 1:
            return ParallelEnvs(settings, count, seed, processes)
        return GymEnvs(settings, count, seed)
    return TensorBatch(settings, count, seed, env, time_limit(settings))
