"""The `env` settings."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictInt

from rlexp.core.settings import Number, Positive, PositiveCount, Settings


class Wrapper(Settings):
    name: str  # a class of gymnasium.wrappers, or module:Class
    kwargs: dict[str, Any] = {}


def _wrappers(value: Any) -> Any:
    listed = value if isinstance(value, list) else [value]
    return [{"name": wrapper} if isinstance(wrapper, str) else wrapper for wrapper in listed]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


Wrappers = Annotated[list[Wrapper], BeforeValidator(_wrappers)]
Hidden = Annotated[list[StrictInt | str], BeforeValidator(_listed)]


class EnvSettings(Settings):
    name: str = "gym"
    id: str
    kwargs: dict[str, Any] = {}
    wrappers: Wrappers = []
    atari_preprocessing: bool = False
    max_episode_steps: PositiveCount | None = None  # the env's own limit if unset
    timeout_is_terminal: bool = False
    life_loss_is_terminal: bool = False
    n_actions: Annotated[PositiveCount, Field(ge=2, le=100_000)] | None = None
    num_envs: Annotated[PositiveCount, Field(le=1_024)] = 1
    frame_stack: Annotated[PositiveCount, Field(le=64)] = 1
    hide: Hidden = []  # parts of observations
    twin: bool = True
    masks: bool | None = False  # a new run has True if the env offers a mask, and else None
    one_copy: bool = False  # whether it allows no second copy at the same time
    seed_once: bool = False  # for an env that starts its data again whenever it is seeded
    origin: list[Number] = []  # subtracted from each observation
    # The reward that is learned from. Records always show the env's own.
    shaping: Literal["cartpole"] | None = None
    clip_rewards: bool = False
    reward_shift: Number = 0.0
    reward_scale: Positive = 1.0
    # For the figures.
    rewards_never_positive: bool = False
    smoothing: PositiveCount = 9
