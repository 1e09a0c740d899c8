"""Holds what an env returns against Gymnasium's interface, and finds the line to blame."""

import inspect
import traceback
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlexp.core.user_code import is_users, users_line
from rlexp.envs.make import layers


def check_reset(result: Any) -> None:
    if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict)):
        raise ValueError(
            f"reset has to return (obs, info), with a dict as info, and returned {_brief(result)}. "
            "Write: return obs, {}"
        )


def check_step(result: Any) -> None:
    if not isinstance(result, tuple | list) or len(result) != 5:
        came = f"{len(result)} values" if isinstance(result, tuple | list) else _brief(result)
        raise ValueError(
            f"step has to return five values, and returned {came}. Write: return obs, reward, "
            "terminated, truncated, info. In place of the old `done`, truncated can be False"
        )
    _, reward, terminated, truncated, info = result
    if np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf":
        raise ValueError(
            f"the reward has to be one number, and {_brief(reward)} came. If there are several, "
            "return their weighted sum"
        )
    for name, flag in (("terminated", terminated), ("truncated", truncated)):
        if np.size(flag) != 1 or np.asarray(flag).item() not in (True, False):
            raise ValueError(
                f"{name} has to be True or False, and {_brief(flag)} came. The order is: obs, "
                "reward, terminated, truncated, info"
            )
    if not isinstance(info, dict):
        raise ValueError(f"info has to be a dict, and {_brief(info)} came. It can be {{}}")


def _brief(value: Any) -> str:
    return " ".join(repr(value).split())[:60]


def where_raised(error: BaseException) -> str:
    """The last line of the user's that the error passed through, if any."""
    return users_line(reversed([*traceback.walk_tb(error.__traceback__)]))


def where_defined(env: gym.Env, method: str) -> str:
    """The outermost version of this method that the user wrote, if any."""
    for layer in layers(env):
        function = inspect.unwrap(getattr(type(layer), method))
        if inspect.isfunction(function) and is_users(function):
            code = function.__code__
            return f"{Path(code.co_filename).name}, line {code.co_firstlineno}"
    return ""
