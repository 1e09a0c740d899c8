"""The training loop: one for every algorithm."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from rlexp.config.schema import RunConfig
from rlexp.core.holdings import tensors
from rlexp.core.plugins import user_modules
from rlexp.core.randomness import derive_seed, globals_restored, seed_globals
from rlexp.core.state import Snapshot, State
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.make import is_stock
from rlexp.envs.memory import Memory
from rlexp.envs.twins import make_envs
from rlexp.errors import RunFailed
from rlexp.runs import checkpoint, source
from rlexp.runs.records import Records
from rlexp.training import saving
from rlexp.training.build import build_agent
from rlexp.training.collector import TRACE_ROWS, Collector
from rlexp.training.evaluator import Evaluation, Evaluator
from rlexp.training.stopping import Stop, Stopped

_RECENT_EPISODES = 10
_REPORT_SECONDS = 0.2
_ENDLESS = 100_000  # steps of one episode


@dataclass
class Progress:
    """The plain values of a run's state."""

    step: int = 0
    episodes: int = 0
    recent_returns: list[float] = field(default_factory=list)
    logged_at: int = 0
    evaluated_at: int = 0
    saved_at: int = 0
    evaluation_steps: int = 0
    evaluation_episodes: list[int] = field(default_factory=list)  # for each row of eval.csv
    bias_missing: str | None = None
    best_return: float | None = None
    best_step: int = 0
    train_seconds: float = 0.0
    inexact_resumes: list[int] = field(default_factory=list)
    inexact_because: str | None = None
    code: dict[str, str] = field(default_factory=dict)  # the fingerprints of the user's modules


def _next_multiple(after: int, every: int | None) -> float:
    return (after // every + 1) * every if every else math.inf


class Trainer:
    def __init__(self, config: RunConfig, folder: Path, stop: Stop) -> None:
        self.config, self.folder, self.stop = config, folder, stop
        self.envs = make_envs(config.env, config.env.num_envs, derive_seed(config.seed, "envs"))
        self.agent = build_agent(config, self.envs.spec)
        self.sources = source.sources(user_modules(config.as_dict()))
        self.collector = Collector(self.agent, self.envs, stop)
        self.evaluators: dict[bool, Evaluator] = {}
        self.best: Snapshot | None = None
        self.progress = Progress()
        lengths = {}
        saved = saving.open_checkpoint(folder, self.agent)
        self.state, self.policy_state = State(self.agent, "agent"), saving.policy_state(self.agent)
        if saved:
            lengths = self._restore(saved)
        else:
            self._start()
        self.progress.code = source.continued(self.progress.code, self.sources)
        source.keep_copies(folder, self.sources)
        self.records = Records(folder, self._columns(), lengths)
        if config.tensorboard:
            self.records.mirror_to_tensorboard(folder / "tensorboard", self.progress.step)
        self.traced = int(self.collector.trace.count)
        self.saved_time = time.monotonic()

    def _columns(self) -> dict[str, list[str]]:
        values = ["value_estimate", "value_realised", "bias"] if self.agent.has_critic else []
        columns = {
            "episodes": ["episode", "step", "return", "length"],
            "train": ["step", *self.agent.logged],
            "eval": ["step", "return_mean", "return_std", *values, "capped"],
        }
        return (
            columns | {"q_values": ["step", "max_q", "max_q_smoothed"]}
            if self.agent.has_q
            else columns
        )

    def _start(self) -> None:
        try:
            self.collector.start_episodes(everywhere=True)
        except RunFailed as error:
            raise RunFailed(f"At the first reset, {error}.") from None

    def share_done(self) -> float:
        if self.config.steps is not None:
            return self.progress.step / self.config.steps
        return self.progress.episodes / (self.config.episodes or 1)

    def train(self, on_progress: Callable[["Trainer"], None]) -> dict[str, float]:
        """Train until the budget is spent, and return the final figures."""
        try:
            while self.share_done() < 1:
                self._do_what_is_due()
                self._advance()
                self._require_an_end()
                on_progress(self)
                self.stop.check()
        except Stopped:
            self.save()
            raise
        self.save()  # before the closing rows, which a longer budget would not have had
        self._log()
        final = self.collector.trace.summary()
        if recent := self.progress.recent_returns:
            final["train_return"] = sum(recent) / len(recent)
        if self.config.eval.episodes:
            final |= self._evaluate(self.config.eval.episodes, final=True).row()
        self.records.secure()
        return final

    def _advance(self) -> None:
        """Act and learn, until something else is due."""
        config, progress, agent, collector = self.config, self.progress, self.agent, self.collector
        width, any_end, stop = config.env.num_envs, self.envs.arrays.any_end, self.stop
        horizon = min(
            progress.step + TRACE_ROWS * width,
            config.steps or math.inf,
            _next_multiple(progress.logged_at, config.log_every),
            _next_multiple(progress.evaluated_at, config.eval.every),
            _next_multiple(progress.saved_at, config.checkpoint.every),
        )
        started, compiling = time.perf_counter(), agent.executor.compile_seconds
        while (left := int(horizon) - progress.step) > 0:
            played = 0
            try:
                played = collector.play(min(agent.steps_until_learning(), -(-left // width)))
                progress.step += played * width
                if ended := bool(any_end):
                    self._record_episodes()
            except RunFailed as error:
                raise RunFailed(
                    f"At step {int(agent.step) + width * (not played):,}, {error}."
                ) from None
            agent.learn(progress.step, ended)
            spent = ended and self.share_done() >= 1
            if spent or stop.requested or time.perf_counter() > started + _REPORT_SECONDS:
                break
        self._record_trace()
        self.records.flush()
        compiling = agent.executor.compile_seconds - compiling
        progress.train_seconds += time.perf_counter() - started - compiling
        if diverged_at := int(agent.log.diverged_at):
            raise RunFailed(
                f"At step {diverged_at:,}, the loss became NaN or infinite. "
                "Check the env's observations, or lower algo.lr."
            )

    def _require_an_end(self) -> None:
        is_unlimited = self.config.episodes and not self.envs.spec.max_episode_steps
        if is_unlimited and self.envs.arrays.length.min() >= _ENDLESS:
            self.save()
            raise RunFailed(
                f"An episode has gone on for {_ENDLESS:,} steps and the env has no time limit, so "
                "a budget in episodes may never be spent. Give one in steps, or set "
                "env.max_episode_steps."
            )

    def _record_episodes(self) -> None:
        progress = self.progress
        for total, length in self.collector.finished_episodes():
            progress.episodes += 1
            progress.recent_returns = [*progress.recent_returns, total][-_RECENT_EPISODES:]
            row = {"episode": progress.episodes, "step": progress.step}
            self.records.add("episodes", row | {"return": total, "length": length})

    def _record_trace(self) -> None:
        if self.agent.has_q:
            numbers, values = self.collector.trace.since(self.traced)
            rows = zip(
                (numbers * self.config.env.num_envs).tolist(), *values.T.tolist(), strict=True
            )
            self.records.tables["q_values"].add_lines(map("%d,%.6g,%.6g\n".__mod__, rows))
            self.traced = int(self.collector.trace.count)

    def _do_what_is_due(self) -> None:
        config, progress = self.config, self.progress
        if progress.step >= _next_multiple(progress.logged_at, config.log_every):
            self._log()
        if progress.step >= _next_multiple(progress.evaluated_at, config.eval.every):
            if config.eval.episodes and not config.env.one_copy:
                self._keep_if_best(self._evaluate(self._affordable_episodes(), final=False))
            progress.evaluated_at = progress.step
        overdue = time.monotonic() > self.saved_time + config.checkpoint.seconds
        if overdue or progress.step >= _next_multiple(progress.saved_at, config.checkpoint.every):
            self.save()

    def _log(self) -> None:
        if means := self.agent.log.take_means():
            self.records.add("train", {"step": self.progress.step, **means})
        self.progress.logged_at = self.progress.step

    def _affordable_episodes(self) -> int:
        """At least one. Judged by counting steps, not by the clock, so that runs repeat."""
        progress, settings = self.progress, self.config.eval
        if settings.max_share is None:
            return settings.episodes
        # Next to a twin's nearly free step, most of a training step's cost is the learning.
        cost = 1 + self.agent.reuse / 2 if self.envs.capturable else 1
        allowance = settings.max_share * progress.step * cost - progress.evaluation_steps
        played = sum(progress.evaluation_episodes)
        each = (
            progress.evaluation_steps / played
            if played
            else 2 * progress.step / max(progress.episodes, 1)
        )
        return int(min(max(allowance // each, 1), settings.episodes))

    def _evaluate(self, episodes: int, final: bool) -> Evaluation:
        config, step = self.config, self.progress.step
        on_twin = self.envs.capturable and not final
        past_limit = config.eval.past_limit
        past_limit = is_stock(config.env) if past_limit is None else past_limit
        bias_episodes = math.ceil(config.eval.bias_episodes * episodes / config.eval.episodes)
        seed = derive_seed(config.seed, "evaluation", step)
        with globals_restored():  # a user's env or network may draw from them
            if on_twin not in self.evaluators:
                seed_globals(config.seed)  # so that it is built as the first training env was
                members = self.envs.members if config.env.one_copy else None
                envs = (
                    make_envs(config.env, 1, 0) if on_twin else GymEnvs(config.env, 1, 0, members)
                )
                self.evaluators[on_twin] = Evaluator(
                    self.agent, envs, config.eval.max_steps, self.stop, past_limit
                )
            seed_globals(seed)
            try:
                if not (self.envs.is_stock or config.env.one_copy):
                    self.evaluators[on_twin].envs.take_after(Memory(self.envs.members[0]).save())
                result = self.evaluators[on_twin].evaluate(seed, episodes, bias_episodes)
            except RunFailed as error:
                raise RunFailed(f"In the evaluation at step {step:,}, {error}.") from None
        self.progress.evaluation_steps += result.steps
        self.progress.evaluation_episodes.append(episodes)
        self.progress.bias_missing = result.bias_missing
        self.records.add("eval", {"step": step, **result.row()})
        return result

    def _keep_if_best(self, result: Evaluation) -> None:
        progress, score = self.progress, result.row()["return_mean"]
        if progress.best_return is None or score >= progress.best_return:
            progress.best_return, progress.best_step = score, progress.step
            self.best = self.policy_state.snapshot().copy()

    def _players_tensors(self) -> dict[str, Tensor]:
        held = tensors(self.collector).items()
        return {name: tensor for name, tensor in held if not name.startswith("agent.")}

    def save(self) -> None:
        networks = (part for part in vars(self.agent).values() if isinstance(part, nn.Module))
        if not all(p.isfinite().all() for network in networks for p in network.parameters()):
            raise RunFailed(f"By step {self.progress.step:,}, the weights became NaN or infinite.")
        self.progress.saved_at, self.saved_time = self.progress.step, time.monotonic()
        agent, envs = self.state.snapshot(), self.envs.save()
        held = agent.tensors | self._players_tensors()
        for index, env in enumerate(envs):
            held |= saving.prefixed(env, f"member{index}.")
        held |= saving.prefixed(self.best, "best.") if self.best else {}
        values: dict[str, Any] = {
            "progress": asdict(self.progress),
            "records": self.records.secure(),
            "agent": agent.changes,
            "envs": [env.changes for env in envs],
            "best": self.best and self.best.changes,
            "generators": saving.global_generators(),
            "executor": self.agent.executor.save(),
        }
        checkpoint.save(self.folder / "checkpoint", held, values)

    def _restore(self, saved: checkpoint.Checkpoint) -> dict[str, int]:
        self.progress = Progress(**saved.values["progress"])
        if self.progress.best_return is not None:
            self.best = Snapshot(saved.values["best"], saving.read_all(saved, "best."))
        saved.restore(self._players_tensors())
        if not source.changed_modules(self.progress.code, self.sources):
            self.agent.executor.restore(saved.values["executor"])
        if cause := self.envs.restore(saving.saved_envs(saved)):
            self.progress.inexact_resumes.append(self.progress.step)
            self.progress.inexact_because = cause
        saving.restore_for_training(self.state, saved)  # last: the replay may have moved a global
        if self.envs.arrays.end.any():
            self.agent.cut_episodes()
            self.collector.start_episodes()
        saving.restore_global_generators(saved.values["generators"])
        return saved.values["records"]

    def close(self) -> None:
        self.records.close()
        self.envs.close()
        for evaluator in () if self.config.env.one_copy else self.evaluators.values():
            evaluator.envs.close()
