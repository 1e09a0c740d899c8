"""The config of one run. Nothing below the config package sees Hydra or a DictConfig."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from rlexp.algos.base.agent import Agent, AgentSettings
from rlexp.algos.base.off_policy import OffPolicySettings
from rlexp.config.other_env import EnvChanges
from rlexp.core.plugins import load_class
from rlexp.core.settings import Count, Positive, PositiveCount, Settings
from rlexp.envs.settings import EnvSettings
from rlexp.errors import UserError, suggest
from rlexp.networks.builder import NetworkSettings

Model = TypeVar("Model", bound=BaseModel)


class DeviceSettings(Settings):
    name: Literal["cpu", "cuda"] = "cpu"
    capture: bool = True
    # Native code gives the same numbers on any, so "auto" stays open until the run starts.
    threads: Annotated[PositiveCount, Field(le=1_024)] | Literal["auto"] = 1
    env_processes: Annotated[PositiveCount, Field(le=1_024)] = 1

    @property
    def reserved_threads(self) -> int:
        """With "auto", it only takes cores that are free."""
        return 1 if self.threads == "auto" else self.threads


class EvalSettings(Settings):
    every: PositiveCount
    episodes: Count = 10
    bias_episodes: Count = 5
    max_steps: PositiveCount = 30_000  # of an episode that has no time limit
    max_share: Positive | None = None  # play fewer episodes where they would cost more of the run
    past_limit: bool | None = None  # unset: only for envs that are known to allow it
    env: EnvChanges = EnvChanges()  # for a held-out env: how it differs from the training env

    @field_serializer("env")
    def _only_the_changes(self, env: EnvChanges) -> dict[str, Any]:
        return env.as_dict()

    @field_validator("env", mode="before")
    @classmethod
    def _settings_of_an_env(cls, env: Any) -> Any:
        if not isinstance(env, dict | EnvChanges | None):
            raise ValueError("holds several settings, such as eval.env.id and eval.env.kwargs.NAME")
        return env or {}

    @field_validator("every", mode="before")
    @classmethod
    def _not_a_switch(cls, every: Any) -> Any:
        if not every:
            raise ValueError("should be a number of steps. For no evaluation, set eval.episodes=0")
        return every


class CheckpointSettings(Settings):
    every: PositiveCount | None = None
    seconds: Positive = 120.0


def _as_text(name: Any) -> Any:
    return str(name) if type(name) is int else name


class RunConfig(Settings):
    label: str | None = None
    seed: Count = 0
    steps: PositiveCount | None = None
    episodes: PositiveCount | None = None
    init_from: Annotated[str | None, BeforeValidator(_as_text)] = None  # a run's folder
    init_best: bool = False
    preset: str
    algo: SerializeAsAny[AgentSettings]
    env: EnvSettings
    network: NetworkSettings
    device: DeviceSettings
    eval: EvalSettings
    checkpoint: CheckpointSettings = CheckpointSettings()
    log_every: PositiveCount = 1_000
    trace_rows: PositiveCount | None = None  # of q_values.csv, before it thins out
    tensorboard: bool = False

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if (self.steps is None) == (self.episodes is None):
            raise ValueError("Give one budget: either steps or episodes")
        if self.init_best and self.init_from is None:
            raise ValueError("init_best has no effect here: it needs init_from")
        return self

    @property
    def eval_env(self) -> EnvSettings:
        return self.eval.env.applied_to(self.env)

    def as_dict(self) -> dict[str, Any]:
        """Every setting that has an effect: `resolve` leaves just the others unset."""
        return self.model_dump() | {"algo": self.algo.model_dump(exclude_unset=True)}

    @classmethod
    def from_dict(cls, config: dict[str, Any]) -> Self:
        """This imports the algorithm's module. For a shared run, call `require_trust` first."""
        algo = config.get("algo", {})
        settings = validate(agent_class(algo).Settings, algo, "algo")
        return validate(cls, config | {"algo": settings})


def agent_class(algo: dict[str, Any]) -> type[Agent]:
    found = load_class(str(algo.get("agent")), Agent, "algo.agent")  # type: ignore[type-abstract]
    if missing := sorted(found.__abstractmethods__):
        raise UserError(f"algo.agent: {algo['agent']} has to define {', '.join(missing)}.")
    return found


def validate(model: type[Model], values: Any, section: str = "") -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise UserError(_explain(model, problems[0], section)) from None


def _section_with(name: str) -> str | None:
    sections: dict[str, type[Settings]] = {
        "algo": OffPolicySettings,
        "env": EnvSettings,
        "network": NetworkSettings,
    }
    return next((key for key, model in sections.items() if name in model.model_fields), None)


def _explain(model: Any, problem: Any, section: str) -> str:
    path = []
    for part in problem["loc"]:  # pydantic also lists the members of a union; leave those out
        fields = getattr(model, "model_fields", {})
        if part in fields or problem["type"] == "extra_forbidden":
            path.append(str(part))
        if part in fields:
            model = fields[part].annotation
    key = ".".join(filter(None, [section, *path]))
    if problem["type"] == "extra_forbidden":
        if model is EnvChanges and path[-1] in EnvSettings.model_fields:
            free = ", ".join(EnvChanges.model_fields)
            return f"{key} can't differ from the training env's. These can: {free}."
        parent = key.removesuffix(path[-1])
        known = getattr(model, "model_fields", ["name", "kwargs"])
        hint = suggest(path[-1], known).replace("mean ", f"mean {parent}")
        if model is RunConfig and (home := _section_with(key)):
            hint = f"Did you mean {home}.{key}?"
        return f"There is no setting {key}. {hint}"
    if problem["type"] == "missing":
        return f"{key} has no value. Add {key}=..."
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{key}={problem['input']} won't do: it {reason}." if path else f"{reason}."
