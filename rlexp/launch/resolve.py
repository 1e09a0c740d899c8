"""Fills in presets and defaults, and refuses what can't work, before anything is written."""

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from rlexp.algos.base.agent import Agent
from rlexp.algos.base.variants import refuse_unsupported
from rlexp.config.compose import Composed, merge
from rlexp.config.files import ConfigFiles
from rlexp.config.presets import preset_values
from rlexp.config.schema import DeviceSettings, EvalSettings, RunConfig, agent_class, validate
from rlexp.core.output import prints_to_stderr
from rlexp.core.plugins import load_class, user_modules
from rlexp.core.spec import Spec
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.make import is_stock
from rlexp.envs.settings import EnvSettings
from rlexp.envs.trial import Findings, try_out
from rlexp.envs.twins import has_twin
from rlexp.errors import TooLarge, UserError, require_extra
from rlexp.launch.env_processes import env_processes
from rlexp.launch.held_out import try_held_out
from rlexp.launch.inheriting import drop_outdated, start_as_the_source
from rlexp.launch.schedules import resolve_percentages, stretch
from rlexp.launch.weighing import weigh
from rlexp.networks.builder import Builder
from rlexp.networks.torsos import LARGE_IMAGE
from rlexp.runs.source import edited_since_import, sources
from rlexp.training.build import build_agent
from rlexp.training.warm_start import WarmStart

_SECTIONS = ("algo", "env", "network", "device", "eval", "checkpoint")
_OF_THE_AGENT = ("algo", "env", "network", "device")
_EVALUATION = {"every": "5%", "max_share": 0.15}


@dataclass(frozen=True)
class Checked:
    config: RunConfig
    bytes: int  # that training takes, beside the process itself
    for_the_node: tuple[str, ...] = ()  # the device settings that are still open


class Resolver:
    """Remembers what it has tried, since the jobs of a sweep are much alike."""

    def __init__(self, threads_for_images: int, runs_here: bool = True) -> None:
        """If the runs are for another machine, this one's GPU and memory don't count."""
        self.threads_for_images, self.runs_here = threads_for_images, runs_here
        self._specs: dict[str, Spec] = {}
        self._bytes: dict[str, int] = {}
        self._findings: dict[str, Findings] = {}
        self._noted: set[str] = set()
        self._tried: set[str] = set()

    @prints_to_stderr()
    def resolve(self, composed: Composed) -> Checked:
        given = merge(composed.values)
        where_used, preset = given.pop("where_used", {}), given.pop("preset", None)
        _require_sections(given | {"where_used": where_used}, [*_SECTIONS, "where_used"])
        _require_sections(where_used, _SECTIONS)
        given = {section: {} for section in _SECTIONS} | given
        masks = True if given["env"].get("masks") is None else given["env"]["masks"]
        plain_env = validate(EnvSettings, given["env"] | {"n_actions": None, "masks": masks}, "env")
        if composed.base and "init_from" in composed.typed:  # it brings its own
            plain_env = plain_env.model_copy(update={"origin": []})
        findings, plain = self._try_out(plain_env, given, composed.asked), self.spec(plain_env)
        asked = preset.get("name") if isinstance(preset, dict) else preset
        offered = merge(
            preset_values(composed.files, asked, given, bool(_images(plain))), where_used
        )
        given["algo"].pop("presets", None)

        # Presets and experiments may offer what this run has no use for; the user may not.
        agent = agent_class(given["algo"])
        known = agent.Settings.model_fields.keys() - agent.unsupported
        offered["algo"] = {k: v for k, v in offered.get("algo", {}).items() if k in known}
        if plain.discrete:
            offered.get("env", {}).pop("n_actions", None)
        defaults = {"steps": 100_000, "eval": _EVALUATION}
        if "every" in given["eval"] or "every" in offered.get("eval", {}):
            del defaults["eval"]
        elif given["eval"].get("env"):  # too few episodes would choose the best policy by luck
            defaults["eval"] = _EVALUATION | {"max_share": None}
        values = merge(defaults, _network(composed.files, given, plain), offered, given)
        if composed.base:
            self._note(stretch(values, composed.base, composed.typed, plain))
            drop_outdated(values, composed.base, composed.typed)
        resolve_percentages(values, plain)
        if values.get("init_from") is not None:
            self._note(start_as_the_source(values))
        self._fit_to(findings, values, composed.asked)
        auto = [key for key in ("name", "threads") if values["device"].get(key, "auto") == "auto"]
        for_the_node = tuple(auto) if _is_large_image(plain) and not self.runs_here else ()
        values["device"] = self._device(values["device"], plain)
        env = validate(EnvSettings, values["env"], "env")
        if values["eval"].get("past_limit") is None:
            values["eval"]["past_limit"] = is_stock(
                validate(EvalSettings, values["eval"], "eval").env.applied_to(env)
            )
        twin = env.twin and has_twin(env) and values["device"].get("capture", True) is True
        values["env"]["twin"] = twin and values["device"]["name"] == "cpu"
        values["device"]["env_processes"] = env_processes(
            values["device"].get("env_processes", "auto"),
            validate(EnvSettings, values["env"], "env"),
            findings,
            cores=self.threads_for_images if self.runs_here else 1,
        )

        spec, algo = self.spec(env), validate(agent.Settings, values["algo"], "algo")
        for name in refuse_unsupported(agent, algo, composed.typed.get("algo", {})):
            if name in composed.asked.get("algo", {}):
                self._note(f"algo.{name} is set, but {agent.__name__} never reads it.")
        unused = algo.unused(spec)
        values["algo"] = algo.model_dump(exclude=set(unused))
        config = RunConfig.from_dict(values)
        if config.eval.env:
            config = self._fit_to_held_out(config)
        needs = {f"algo.{key}": what for key, what in unused.items()} | _unused(
            config, self.spec(config.eval_env) if config.eval.episodes else spec
        )
        for key, what in needs.items():
            section, name = key.split(".")
            value = composed.asked.get(section, {}).get(name)
            if value is not None and (key, value) != ("env.twin", False):
                raise UserError(f"{key} has no effect here: it needs {what}.")
        checked = self.check(config)
        if config.init_from:
            self._try_warm_start(config)
        return replace(checked, for_the_node=for_the_node)

    def _fit_to_held_out(self, config: RunConfig) -> RunConfig:
        if (key := config.model_dump_json(include={"env", "eval"})) not in self._findings:
            self._findings[key] = try_held_out(config)
        for note in self._findings[key].notes:
            self._note(note)
        changes = config.eval.env.seeded_as(self._findings[key].seed_once)
        return config.model_copy(update={"eval": config.eval.model_copy(update={"env": changes})})

    def _try_warm_start(self, config: RunConfig) -> None:
        key = config.model_dump_json(include={"init_from", "init_best", *_OF_THE_AGENT})
        if key not in self._tried and (agent := self.agent(config)):
            for note in WarmStart(config, agent).notes():
                self._note(note)
            self._tried.add(key)

    def placed(self, config: RunConfig, keys: Sequence[str]) -> RunConfig:
        """With these device settings decided for this machine."""
        asked = config.device.model_dump() | dict.fromkeys(keys, "auto")
        device = validate(DeviceSettings, self._device(asked, self.spec(config.env)), "device")
        return config.model_copy(update={"device": device})

    def check(self, config: RunConfig) -> Checked:
        """Build the agent once: it knows best what it can't do."""
        if config.tensorboard:
            require_extra("tensorboard", "tensorboard")
        key = config.model_dump_json(include=set(_OF_THE_AGENT))
        if key not in self._bytes:
            self._bytes[key] = self._weighed(config)[1]
            for name in edited_since_import(sources(user_modules(config.as_dict()))):
                self._note(
                    f"{name} has been edited since Python imported it, and the old version runs. "
                    f"Restart Python, or call importlib.reload({name})."
                )
        return Checked(config, self._bytes[key])

    def agent(self, config: RunConfig) -> Agent | None:
        """None if it is for another machine, and too large for this one."""
        return self._weighed(config)[0]

    def _weighed(self, config: RunConfig) -> tuple[Agent | None, int]:
        if not self.runs_here:
            on_cpu = config.device.model_copy(update={"name": "cpu", "threads": 1})
            config = config.model_copy(update={"device": on_cpu})
        try:
            return weigh(config, partial(build_agent, config, self.spec(config.env)))
        except TooLarge:
            if self.runs_here:
                raise
            return None, 0

    def spec(self, settings: EnvSettings) -> Spec:
        key = settings.model_dump_json(exclude={"twin"})
        if key not in self._specs:
            with closing(GymEnvs(settings, 1, seed=0)) as envs:
                if settings.shaping and envs.spec.obs_shape != (4 * settings.frame_stack,):
                    raise UserError("env.shaping=cartpole needs CartPole's observations.")
                hidden = envs.observations.hidden
                if settings.shaping and hidden is not None and hidden[::2].any():
                    raise UserError("env.shaping=cartpole needs features that env.hide hides.")
                self._specs[key] = replace(envs.spec, num_envs=settings.num_envs)
        return self._specs[key]

    def _try_out(self, env: EnvSettings, given: dict[str, Any], asked: dict[str, Any]) -> Findings:
        needs_one = given["env"].get("num_envs") == 1 and given["eval"].get("episodes") == 0
        try_two = not (needs_one or env.one_copy or "one_copy" in asked.get("env", {}))
        if (key := f"{try_two} {env.model_dump_json()}") not in self._findings:
            self._findings[key] = try_out(env, try_two)
        return self._findings[key]

    def _fit_to(self, findings: Findings, values: dict[str, Any], asked: dict[str, Any]) -> None:
        env = values["env"]
        for note in findings.notes:
            self._note(note)
        if env.get("masks") and not findings.has_masks:
            self._note(
                f"env.masks is true, but {env['id']} offers no action mask: see docs/masks.md."
            )
        # False is the user's choice, which `--config` keeps. None only says that there was none.
        env["masks"] = findings.has_masks or (None if env.get("masks") in (None, True) else False)
        if findings.seed_once:
            env.setdefault("seed_once", True)
        if findings.origin and values["algo"].get("normalise_observations") is True:
            env.setdefault("origin", findings.origin)
        if not (findings.one_copy or env.get("one_copy")):
            return
        why = f"{env['id']} allows only one copy at a time"
        why += f": {findings.one_copy}" if findings.one_copy else ""
        if asked.get("env", {}).get("num_envs", 1) != 1:
            raise UserError(f"{why}. Set env.num_envs=1.")
        env |= {"one_copy": True, "num_envs": 1}
        self._note(f"{why}. So env.num_envs=1, and it is evaluated only at the end.")

    def _note(self, text: str) -> None:
        if text and text not in self._noted:
            self._noted.add(text)
            print(f"Note: {text}", file=sys.stderr)

    def _device(self, device: dict[str, Any], spec: Spec) -> dict[str, Any]:
        """In eager torch, small MLPs are quickest on one core; conv networks gain from more."""
        name, threads = device.get("name", "auto"), device.get("threads", "auto")
        if name == "auto":
            gains = _is_large_image(spec) and self.runs_here
            name = "cuda" if gains and torch.cuda.is_available() else "cpu"
        if threads == "auto" and not (name == "cpu" and device.get("capture", True)):
            threads = self.threads_for_images if _is_large_image(spec) else 1
        return device | {"name": name, "threads": threads}


def _require_sections(values: dict[str, Any], sections: Sequence[str]) -> None:
    for section in sections:
        if not isinstance(values.get(section, {}), dict):
            raise UserError(f"{section} holds several settings. Write {section}.NAME=VALUE.")


def _images(spec: Spec) -> list[tuple[int, ...]]:
    return [spec.obs_shape] if spec.image else [picture.seen for picture in spec.pictures]


def _is_large_image(spec: Spec) -> bool:
    return any(min(sides) >= LARGE_IMAGE for _, *sides in _images(spec))


def _network(files: ConfigFiles, given: dict[str, Any], spec: Spec) -> dict[str, Any]:
    if "torso" in given["network"]:
        return {"network": {"name": str(given["network"]["torso"]).rpartition(":")[2]}}
    name = "nature_cnn" if _is_large_image(spec) else "small_cnn" if _images(spec) else "mlp"
    return {"network": files.read(f"network/{name}") | {"name": name}}


def _unused(config: RunConfig, spec: Spec) -> dict[str, str]:
    """The settings whose effect depends on another section, each with what it needs."""
    network = config.network
    builder = Builder(network, load_class(network.torso, torch.nn.Module, "network.torso"))
    conditions = {
        "network.hidden": (builder.accepts("hidden"), "a torso that takes `hidden`"),
        "algo.critic_hidden": (builder.accepts("hidden"), "a torso that takes `hidden`"),
        "network.activation": (builder.accepts("activation"), "a torso that takes `activation`"),
        "network.layer_norm": (builder.accepts("activation"), "a torso that takes `activation`"),
        "network.memory_size": (network.memory, "network=gru or network=lstm"),
        "algo.sequence_length": (network.memory, "network=gru or network=lstm"),
        "env.twin": (config.env.twin, "an env that has a twin, captured on the CPU"),
        "eval.bias_episodes": (getattr(config.algo, "has_critic", True), "a critic"),
        "eval.max_steps": (not spec.max_episode_steps, "an env without a time limit"),
    }
    return {key: what for key, (holds, what) in conditions.items() if not holds}
