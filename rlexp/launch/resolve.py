"""Fills in presets and defaults, and refuses what can't work, before anything is written."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import torch

from rlexp.algos.base.agent import Agent
from rlexp.algos.base.variants import refuse_unsupported
from rlexp.config.compose import Composed, merge
from rlexp.config.files import ConfigFiles
from rlexp.config.presets import preset_values
from rlexp.config.schema import RunConfig, agent_class, validate
from rlexp.core.plugins import load_class, user_modules
from rlexp.core.spec import Spec
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.settings import EnvSettings
from rlexp.envs.twins import has_twin
from rlexp.errors import UserError, require_extra
from rlexp.networks.builder import Builder
from rlexp.runs.source import sources
from rlexp.training.build import build_agent

_SECTIONS = ("algo", "env", "network", "device", "eval", "checkpoint")
_TYPICAL_EPISODE = 500  # steps; turns a budget in episodes into steps when there is no time limit
_EVALUATION = {"every": "5%", "max_share": 0.15}
_NATURE_CNN_MINIMUM = 36  # pixels


@dataclass(frozen=True)
class Checked:
    config: RunConfig
    buffer_bytes: int


class Resolver:
    """Remembers what it has tried, since the jobs of a sweep are much alike."""

    def __init__(self, threads_for_images: int) -> None:
        self.threads_for_images = threads_for_images
        self._specs: dict[str, Spec] = {}
        self._buffer_bytes: dict[str, int] = {}

    def resolve(self, composed: Composed) -> Checked:
        given = merge(composed.values)
        where_used, preset = given.pop("where_used", {}), given.pop("preset", None)
        _require_sections(given | {"where_used": where_used}, [*_SECTIONS, "where_used"])
        _require_sections(where_used, _SECTIONS)
        given = {section: {} for section in _SECTIONS} | given
        plain = self._spec(validate(EnvSettings, given["env"] | {"n_actions": None}, "env"))
        asked = preset.get("name") if isinstance(preset, dict) else preset
        offered = merge(preset_values(composed.files, asked, given, plain.image), where_used)
        given["algo"].pop("presets", None)

        # Presets and experiments may offer what this run has no use for; the user may not.
        agent = agent_class(given["algo"])
        settings_class, known = (
            agent.Settings,
            agent.Settings.model_fields.keys() - agent.unsupported,
        )
        offered["algo"] = {k: v for k, v in offered.get("algo", {}).items() if k in known}
        if plain.discrete:
            offered.get("env", {}).pop("n_actions", None)
        defaults = {"steps": 100_000, "eval": _EVALUATION}
        if "every" in given["eval"] or "every" in offered.get("eval", {}):
            del defaults["eval"]
        values = merge(defaults, _network(composed.files, given, plain), offered, given)
        _resolve_percentages(values, plain)
        values["device"] = self._device(values["device"], plain)
        env = validate(EnvSettings, values["env"], "env")
        twin = env.twin and has_twin(env) and values["device"].get("capture", True) is True
        values["env"]["twin"] = twin and values["device"]["name"] == "cpu"

        spec, algo = self._spec(env), validate(settings_class, values["algo"], "algo")
        refuse_unsupported(agent, algo, composed.typed.get("algo", {}))
        unused = algo.unused(spec)
        values["algo"] = algo.model_dump(exclude=set(unused))
        config = RunConfig.from_dict(values)
        needs = {f"algo.{key}": what for key, what in unused.items()} | _unused(config, spec)
        for key, what in needs.items():
            section, name = key.split(".")
            value = composed.asked.get(section, {}).get(name)
            if value is not None and (key, value) != ("env.twin", False):
                raise UserError(f"{key} has no effect here: it needs {what}.")
        return self.check(config)

    def check(self, config: RunConfig) -> Checked:
        """Build the agent once: it knows best what it can't do."""
        if config.tensorboard:
            require_extra("tensorboard", "tensorboard")
        key = config.model_dump_json(include={"algo", "env", "network", "device"})
        if key not in self._buffer_bytes:
            self._buffer_bytes[key] = getattr(self.agent(config).buffer, "bytes", 0)
            sources(user_modules(config.as_dict()))  # as imported, whatever is edited later
        return Checked(config, self._buffer_bytes[key])

    def agent(self, config: RunConfig) -> Agent:
        return build_agent(config, self._spec(config.env))

    def _spec(self, settings: EnvSettings) -> Spec:
        key = settings.model_dump_json(exclude={"twin"})
        if key not in self._specs:
            with closing(GymEnvs(settings, 1, seed=0)) as envs:
                if settings.shaping and envs.spec.obs_shape != (4 * settings.frame_stack,):
                    raise UserError("env.shaping=cartpole needs CartPole's observations.")
                self._specs[key] = replace(envs.spec, num_envs=settings.num_envs)
        return self._specs[key]

    def _device(self, device: dict[str, Any], spec: Spec) -> dict[str, Any]:
        """Small MLPs are quickest on one core; conv networks gain from a GPU or more cores."""
        name, threads = device.get("name", "auto"), device.get("threads", "auto")
        if name == "auto":
            name = "cuda" if _is_large_image(spec) and torch.cuda.is_available() else "cpu"
        if threads == "auto":
            threads = self.threads_for_images if _is_large_image(spec) else 1
        return device | {"name": name, "threads": threads}


def _require_sections(values: dict[str, Any], sections: Sequence[str]) -> None:
    for section in sections:
        if not isinstance(values.get(section, {}), dict):
            raise UserError(f"{section} holds several settings. Write {section}.NAME=VALUE.")


def _is_large_image(spec: Spec) -> bool:
    return spec.image and min(spec.obs_shape[1:]) >= _NATURE_CNN_MINIMUM


def _network(files: ConfigFiles, given: dict[str, Any], spec: Spec) -> dict[str, Any]:
    if "torso" in given["network"]:
        return {"network": {"name": str(given["network"]["torso"]).rpartition(":")[2]}}
    name = "nature_cnn" if _is_large_image(spec) else "small_cnn" if spec.image else "mlp"
    return {"network": files.read(f"network/{name}") | {"name": name}}


def _unused(config: RunConfig, spec: Spec) -> dict[str, str]:
    """The settings whose effect depends on another section, each with what it needs."""
    network = config.network
    builder = Builder(network, load_class(network.torso, torch.nn.Module, "network.torso"))
    conditions = {
        "network.hidden": (builder.accepts("hidden"), "a torso that takes `hidden`"),
        "algo.critic_hidden": (builder.accepts("hidden"), "a torso that takes `hidden`"),
        "network.activation": (builder.accepts("activation"), "a torso that takes `activation`"),
        "env.twin": (config.env.twin, "a plain CartPole or Pendulum, captured on the CPU"),
        "eval.bias_episodes": (getattr(config.algo, "has_critic", True), "a critic"),
        "eval.max_steps": (not spec.max_episode_steps, "an env without a time limit"),
    }
    return {key: what for key, (holds, what) in conditions.items() if not holds}


def _resolve_percentages(values: dict[str, Any], spec: Spec) -> None:
    """`10%` of the budget becomes a number of steps now, so a longer budget can't bend it."""
    budget = values.get("steps") or values.get("episodes")
    unit = 1 if values.get("steps") else spec.max_episode_steps or _TYPICAL_EPISODE
    try:
        steps = float(budget or 0) * unit
    except (TypeError, ValueError):
        steps = 0  # validation will name the budget
    for section in (values["algo"], values["eval"], values["checkpoint"]):
        for key, value in section.items():
            is_steps = key.endswith(("_steps", "every", "_starts"))
            if is_steps and (match := re.fullmatch(r"(\d+\.?\d*) ?%", str(value))):
                share = float(match[1]) / 100
                section[key] = max(round(min(share * steps, 2.0**61)), 1) if share else 0
