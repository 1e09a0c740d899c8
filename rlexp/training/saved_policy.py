"""A trained policy, loaded from a run's checkpoint."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from rlexp.algos.base.policy import Policy
from rlexp.config.other_env import EnvChanges, is_same_world
from rlexp.config.schema import DeviceSettings, RunConfig, agent_class, validate
from rlexp.core.output import prints_to_stderr
from rlexp.core.randomness import derive_seed, globals_restored, seed_globals
from rlexp.core.user_code import is_users
from rlexp.envs.batch import Envs
from rlexp.envs.build import make_envs
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.interface import Interface
from rlexp.envs.masks import given_mask
from rlexp.envs.trial import Findings
from rlexp.errors import RunFailed, UserError, require_extra
from rlexp.runs.folder import RunFolder
from rlexp.runs.source import sources_of, what_changed
from rlexp.training.build import build_agent
from rlexp.training.evaluator import Evaluation, Evaluator
from rlexp.training.other_env import try_other_env
from rlexp.training.saving import (
    best_is_earlier,
    env_of_policy,
    open_checkpoint,
    policy_state,
    restore_policy,
)
from rlexp.training.stopping import Stop

_LONGEST_VIDEO = 10_000  # frames
Made = TypeVar("Made", bound=Envs)


class SavedPolicy:
    """Call it with one observation of the run's env to get the greedy action for that env."""

    @prints_to_stderr()
    def __init__(
        self, run: RunFolder, best: bool, device: str, changes: EnvChanges, held_out: bool = True
    ) -> None:
        """It plays the run's env with these `changes`: its held-out one, if it has one and may."""
        config = RunConfig.from_dict(run.config())
        env = config.eval_env if held_out else config.env
        findings = try_other_env(changes.applied_to(env), config.env) if changes else Findings()
        self.played = changes.seeded_as(findings.seed_once).applied_to(env)
        placed = validate(DeviceSettings, {"name": device, "capture": config.device.capture})
        self.config = config.model_copy(update={"device": placed})
        if not is_users(agent_class(run.config()["algo"])):  # ours act without their buffers
            self.config = self.config.model_copy(
                update={"algo": config.algo.model_copy(update={"buffer_size": 1})}
            )
        # With changes, the training env isn't made at all: its data may not be at hand.
        self.known = self.played if changes else config.env
        with globals_restored(), closing(GymEnvs(self.known, 1, 0)) as envs:
            self.observations, self.actions, self.spec = envs.observations, envs.actions, envs.spec
            self.actions.integer = int
            self.can_draw = "rgb_array" in envs.members[0].metadata.get("render_modes", ())
            rescaling = _fit(Interface.of(envs), run)
        for note in filter(None, [*findings.notes, rescaling]):
            print(f"Note: {note}", file=sys.stderr)
        if best and not config.eval.episodes:
            raise UserError("This run has no best policy, since it had eval.episodes=0.")
        info, found = run.info(), sources_of(run.config())
        if edits := what_changed(run.path, info.get("code", {}), found):
            print(edits, file=sys.stderr)
        while not self._load(run, best):
            pass  # a live run saved again while it was being read
        self.reset()

    def _load(self, run: RunFolder, best: bool) -> bool:
        with globals_restored():
            spec = replace(self.spec, num_envs=self.config.env.num_envs)
            self.agent = build_agent(self.config, spec, self.played)
        if not (saved := open_checkpoint(run.path, self.agent)):
            raise UserError(f"{run.path} has no checkpoint.")
        progress, digest = saved.values["progress"], saved.digest
        best = best and best_is_earlier(saved, run.info())
        restore_policy(self.agent, saved, best)
        self.kept = env_of_policy(saved, best)
        self.step: int = progress["best_step" if best else "step"]
        return saved.digest == digest

    def differences(self) -> dict[str, Any]:
        """The settings in which the env that it plays differs from the one that it trained on."""
        from rlexp.analysis.reading import flatten

        ours, theirs = (
            dict(flatten(env.model_dump(), "env.")) for env in (self.played, self.config.env)
        )
        return {key: ours.get(key) for key in theirs | ours if ours.get(key) != theirs.get(key)}

    def reset(self) -> None:
        """Call this between episodes if the run stacks frames, or its policy has a carry."""
        self.frames: list[torch.Tensor] = []
        mask = torch.ones(1, sum(self.spec.choices), dtype=torch.bool)
        self.policy = Policy(self.agent, 1, mask if self.spec.masked else None)

    def __call__(self, obs: Any, mask: Any = None) -> Any:
        """A run that has action masks needs the `mask`, unless that is a part of `obs`."""
        if self.policy.mask is not None:
            self.policy.mask[0] = torch.from_numpy(given_mask(obs, mask, self.spec.choices))
        elif mask is not None:
            raise ValueError("This run was trained without action masks, so it takes none.")
        encoded = np.array(self.observations.encode(obs)).reshape(self.observations.shape)
        if not np.isfinite(encoded).all():
            raise ValueError("The observation holds NaN or infinity.")
        frame, depth = torch.from_numpy(encoded).to(self.spec.obs_dtype), self.spec.frame_stack
        self.frames = [*(self.frames or [frame] * depth), frame][-depth:]
        action = self.policy(self.agent.greedy, torch.cat(self.frames)[None]).cpu()
        return self.actions.to_env(self.actions.command(action)[0].tolist())

    @prints_to_stderr()
    def evaluate(self, episodes: int = 20, seed: int = 0, sample: bool = False) -> dict[str, Any]:
        """The mean return on Gymnasium's own env, with its 95% interval. With `sample`, the policy
        explores as it did in training."""
        from rlexp.analysis.statistics import mean_interval

        if episodes < 1:
            raise UserError("Evaluation needs at least 1 episode.")
        own = self.played.model_copy(update={"twin": False})
        with self._env(partial(make_envs, own, 1, 0)) as envs:
            evaluator = Evaluator(self.agent, envs, self.config.eval.max_steps, Stop())
            result = self._play(evaluator, episodes, seed, sample)
        _, *interval = mean_interval(np.array(result.returns))
        return result.row() | {
            "interval": interval if episodes > 1 else None,
            "episodes": episodes,
            "step": self.step,
            "returns": result.returns,
        }

    @prints_to_stderr()
    def record(self, path: Path, seed: int = 0, sample: bool = False) -> Path:
        """Write one episode as a video."""
        require_extra("imageio_ffmpeg", "video")
        import imageio.v2 as imageio

        if not self.can_draw:
            raise UserError(f"{self.played.id} can't draw itself, so there is no video.")
        with self._env(partial(GymEnvs, self.played, 1, 0, render_mode="rgb_array")) as envs:
            env = envs.members[0]
            evaluator = Evaluator(self.agent, envs, _LONGEST_VIDEO, Stop())
            fps = env.metadata.get("render_fps", 15)
            path.unlink(missing_ok=True)
            with imageio.get_writer(path, fps=fps, macro_block_size=2) as video:
                evaluator.on_step = lambda: video.append_data(_viewable(env.render()))
                self._play(evaluator, 1, seed, sample)
        return path

    @contextmanager
    def _env(self, make: Callable[[], Made]) -> Iterator[Made]:
        """Built as the run's first was, and with what that had kept by the policy's step."""
        with globals_restored():
            seed_globals(self.config.seed)
            with closing(make()) as envs:
                if is_same_world(self.played, self.config.env):
                    envs.take_after(self.kept)
                yield envs

    def _play(self, evaluator: Evaluator, episodes: int, seed: int, sample: bool) -> Evaluation:
        if seed < 0:
            raise UserError("The seed must be 0 or more.")
        seed_globals(seed)
        # Exploring moves the agent's noise on, and a later call should find it as it was.
        moved = [*policy_state(self.agent).snapshot().tensors.values()] if sample else []
        before = [tensor.clone() for tensor in moved]
        try:
            if sample:
                self.agent.random.counter.fill_(derive_seed(seed, "exploration"))
            acting = "sample" if sample else "greedy"
            return evaluator.evaluate(derive_seed(seed, "policy"), episodes, 0, acting)
        except RunFailed as error:
            raise UserError(f"In the evaluation, {error}.") from None
        finally:
            for tensor, value in zip(moved, before, strict=True):
                tensor.copy_(value)


def _fit(here: Interface, run: RunFolder) -> str:
    """Refuses an env that the policy would misread. Returns a note, if any."""
    if not (trained := Interface.recorded(run.info())):
        return ""
    if cause := here.misfit(trained):
        raise UserError(f"The policy doesn't fit this env: {cause}")
    return (
        here.rescaling(trained) and f"{here.rescaling(trained)} They are scaled to the new range."
    )


def _viewable(frame: Any) -> np.ndarray:
    """Bytes, and large enough to see: MinAtar draws 10x10 floats."""
    pixels = frame if frame.dtype == np.uint8 else (frame * 255).astype(np.uint8)
    zoom = max(1, 320 // max(pixels.shape[:2]))
    return pixels.repeat(zoom, 0).repeat(zoom, 1)
