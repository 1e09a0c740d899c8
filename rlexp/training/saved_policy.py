"""A trained policy, loaded from a run's checkpoint."""

import math
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlexp.config.schema import DeviceSettings, RunConfig, validate
from rlexp.core.randomness import derive_seed
from rlexp.core.state import tensors
from rlexp.envs.batch import Envs
from rlexp.errors import UserError, require_extra
from rlexp.runs.checkpoint import Checkpoint
from rlexp.runs.folder import RunFolder
from rlexp.training.build import build_agent, globals_restored
from rlexp.training.evaluator import Evaluation, Evaluator
from rlexp.training.stopping import Stop

_LONGEST_VIDEO = 10_000  # frames


class SavedPolicy:
    """Call it with one observation of the run's env to get the greedy action for that env."""

    def __init__(self, run: RunFolder, best: bool, device: str) -> None:
        config, saved = RunConfig.from_dict(run.config()), Checkpoint(run.path / "checkpoint")
        placed = validate(DeviceSettings, {"name": device, "capture": config.device.capture})
        no_replay = config.algo.model_copy(update={"buffer_size": 1})
        self.config = config.model_copy(update={"device": placed, "algo": no_replay})
        with globals_restored(), closing(Envs(config.env, config.env.num_envs, 0)) as envs:
            self.observations, self.actions, self.spec = envs.observations, envs.actions, envs.spec
            self.can_draw = "rgb_array" in envs.members[0].metadata.get("render_modes", ())
            self.agent = build_agent(self.config, envs.spec)
        progress = saved.values["progress"]
        final_return = run.info().get("final", {}).get("return_mean", -math.inf)
        if best and not config.eval.episodes:
            raise UserError("This run has no best policy, since it had eval.episodes=0.")
        best = (
            best and progress["best_return"] is not None and progress["best_return"] > final_return
        )
        saved.restore(tensors(self.agent.networks(), "best" if best else "agent"))
        self.step: int = progress["best_step" if best else "step"]
        self.reset()

    def reset(self) -> None:
        """Call this between episodes if the run stacks frames."""
        self.frames: list[torch.Tensor] = []

    def __call__(self, obs: Any) -> Any:
        encoded = np.array(self.observations.encode(obs)).reshape(self.observations.shape)
        frame, depth = torch.from_numpy(encoded).to(self.spec.obs_dtype), self.spec.frame_stack
        self.frames = [*(self.frames or [frame] * depth), frame][-depth:]
        with self.agent.acting():
            stacked = torch.cat(self.frames)[None].to(self.agent.step.device)
            action = self.agent.greedy(self.agent.normalise(stacked)).cpu()
        return self.actions.to_env(self.actions.command(action)[0].tolist())

    def evaluate(self, episodes: int = 20, seed: int = 0) -> dict[str, Any]:
        """The mean return on Gymnasium's own env, with its 95% interval."""
        from rlexp.analysis.statistics import mean_interval

        if episodes < 1:
            raise UserError("Evaluation needs at least 1 episode.")
        with closing(Envs(self.config.env, 1, 0)) as envs:
            result = self._play(
                Evaluator(self.agent, envs, self.config.eval.max_steps, Stop()), episodes, seed
            )
        _, *interval = mean_interval(np.array(result.returns))
        return result.row() | {
            "interval": interval if episodes > 1 else None,
            "episodes": episodes,
            "step": self.step,
            "returns": result.returns,
        }

    def record(self, path: Path, seed: int = 0) -> Path:
        """Write one episode as a video."""
        require_extra("imageio_ffmpeg", "video")
        import imageio.v2 as imageio

        if not self.can_draw:
            raise UserError(f"{self.config.env.id} can't draw itself, so there is no video.")
        with closing(Envs(self.config.env, 1, 0, render_mode="rgb_array")) as envs:
            env = envs.members[0]
            evaluator = Evaluator(self.agent, envs, _LONGEST_VIDEO, Stop())
            fps = env.metadata.get("render_fps", 15)
            path.unlink(missing_ok=True)
            with imageio.get_writer(path, fps=fps, macro_block_size=2) as video:
                evaluator.on_step = lambda: video.append_data(_viewable(env.render()))
                self._play(evaluator, 1, seed)
        return path

    def _play(self, evaluator: Evaluator, episodes: int, seed: int) -> Evaluation:
        if seed < 0:
            raise UserError("The seed must be 0 or more.")
        return evaluator.evaluate(derive_seed(seed, "policy"), episodes, bias_episodes=0)


def _viewable(frame: Any) -> np.ndarray:
    """Bytes, and large enough to see: MinAtar draws 10x10 floats."""
    pixels = frame if frame.dtype == np.uint8 else (frame * 255).astype(np.uint8)
    zoom = max(1, 320 // max(pixels.shape[:2]))
    return pixels.repeat(zoom, 0).repeat(zoom, 1)
