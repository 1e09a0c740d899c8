"""Decides how many processes step a run's envs."""

import sys

from rlexp.envs.build import is_users_tensor_env
from rlexp.envs.make import is_stock
from rlexp.envs.settings import EnvSettings
from rlexp.envs.trial import Findings, seconds_a_step
from rlexp.errors import UserError

_WORTH_A_PROCESS = 3e-4  # seconds of each step of the batch; handing over takes about half that


def _obstacle(env: EnvSettings, findings: Findings) -> str | None:
    if env.twin or is_users_tensor_env(env):
        return "the env runs as tensor code"
    if env.num_envs == 1:
        return "env.num_envs is 1"
    if not findings.keeps_to_itself:
        return f"{env.id} has a generator or some other state that its copies share"
    names = [env.id, *(wrapper.name for wrapper in env.wrappers)]
    needs_this_process = any(name.startswith("__main__:") for name in names)
    if sys.platform != "linux" and (needs_this_process or not (":" in env.id or is_stock(env))):
        return "a new process couldn't find the env. Name it as module:Class"
    return None


def env_processes(asked: object, env: EnvSettings, findings: Findings, cores: int) -> object:
    """The clock may decide this, since no result depends on it."""
    obstacle = _obstacle(env, findings)
    if asked != "auto":
        if asked != 1 and obstacle:
            raise UserError(f"device.env_processes has to be 1 here: {obstacle}.")
        return asked
    if obstacle or cores == 1:
        return 1
    worth = int(seconds_a_step(env) * env.num_envs / _WORTH_A_PROCESS)
    return max(1, min(cores, env.num_envs, worth))
