"""Gymnasium's small envs, written again as tensor envs. The original supplies the constants."""

from rlexp.envs.make import make_env
from rlexp.envs.registry import registration
from rlexp.envs.settings import EnvSettings
from rlexp.envs.twins import classic, table
from rlexp.envs.twins.base import Twin

_TWINS: dict[str, type[Twin]] = {
    "classic_control.cartpole:CartPoleEnv": classic.CartPole,
    "classic_control.pendulum:PendulumEnv": classic.Pendulum,
    "classic_control.acrobot:AcrobotEnv": classic.Acrobot,
    "classic_control.mountain_car:MountainCarEnv": classic.MountainCar,
    "classic_control.continuous_mountain_car:Continuous_MountainCarEnv": classic.ContinuousCar,
    "toy_text.frozen_lake:FrozenLakeEnv": table.FrozenLake,
    "toy_text.cliffwalking:CliffWalkingEnv": table.Table,
    "toy_text.taxi:TaxiEnv": table.Taxi,
}


def _kind(settings: EnvSettings) -> type[Twin] | None:
    spec = registration(settings.id)
    kind = _TWINS.get(str(spec.entry_point).removeprefix("gymnasium.envs."))
    is_wrapped = settings.wrappers or spec.additional_wrappers
    return kind if kind and not is_wrapped and kind.honours(spec.kwargs | settings.kwargs) else None


def has_twin(settings: EnvSettings) -> bool:
    return _kind(settings) is not None


def make_twin(settings: EnvSettings) -> Twin | None:
    kind = _kind(settings)
    return kind(make_env(settings).unwrapped) if kind else None
