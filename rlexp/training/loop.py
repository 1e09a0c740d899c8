"""The training loop: one for every algorithm."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from rlexp.algos.base.mask_checks import blending_advice
from rlexp.config.schema import RunConfig
from rlexp.core.holdings import walk
from rlexp.core.randomness import derive_seed
from rlexp.core.state import Snapshot, State
from rlexp.envs.build import make_envs
from rlexp.errors import RunFailed
from rlexp.runs import checkpoint, source
from rlexp.runs.folder import RunFolder
from rlexp.runs.records import Records
from rlexp.training import saving
from rlexp.training.build import build_agent, relax_guard
from rlexp.training.collector import TRACE_ROWS, Collector
from rlexp.training.endings import Episode
from rlexp.training.evaluator import Evaluation
from rlexp.training.examiner import Examiner
from rlexp.training.progress import Progress
from rlexp.training.stopping import Stop, Stopped
from rlexp.training.warm_start import WarmStart

_RECENT_EPISODES = 10
_REPORT_SECONDS = 0.2
_ENDLESS = 100_000  # steps of one episode


def _next_multiple(after: int, every: int | None) -> float:
    return (after // every + 1) * every if every else math.inf


class Trainer:
    def __init__(self, config: RunConfig, folder: Path, stop: Stop) -> None:
        self.config, self.folder, self.stop = config, folder, stop
        seed, processes = derive_seed(config.seed, "envs"), config.device.env_processes
        self.envs = make_envs(config.env, config.env.num_envs, seed, processes)
        self.agent = build_agent(config, self.envs.spec)
        relax_guard(self.agent, self.envs, config)
        self.sources = source.sources_of(config.as_dict())
        pauses_at_ends = config.steps is None or self.agent.waits_for_episode_ends()
        self.collector = Collector(self.agent, self.envs, stop, pauses_at_ends)
        self.examiner = Examiner(config, self.agent, self.envs, stop)
        self.best: Snapshot | None = None
        self.best_env = Snapshot({}, {})  # the first env at that time
        self.progress = Progress()
        lengths = {}
        saved = saving.open_checkpoint(folder, self.agent)
        self._watch_state()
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
        self.trace_rows = config.trace_rows or (2_000 if RunFolder(folder).is_swept() else 100_000)
        self.saved_time = time.monotonic()

    def _watch_state(self) -> None:
        self.state, self.policy_state = State(self.agent, "agent"), saving.policy_state(self.agent)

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
        if self.config.init_from:
            self.progress.init_from = WarmStart(self.config, self.agent).load()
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
            final["train_return_std"] = statistics.pstdev(recent)
        if self.config.eval.episodes:
            final |= self._evaluate(final=True).row()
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
            try:
                played, finished = collector.collect(progress.step, -(-left // width))
            except RunFailed as error:
                raise RunFailed(f"At step {self._step_of_the_fault():,}, {error}.") from None
            if finished:
                self._record_episodes(finished)
            progress.step += played * width
            ended = bool(any_end)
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
                f"Check the env's observations, or lower algo.lr.{blending_advice(agent)}"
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

    def _step_of_the_fault(self) -> int:
        """The agent hasn't counted a step that the env didn't get through."""
        got_through = bool(self.envs.is_faulty or self.envs.end.any())
        return int(self.agent.step) + self.config.env.num_envs * (not got_through)

    def _record_episodes(self, finished: list[Episode]) -> None:
        progress, width = self.progress, self.config.env.num_envs
        rows = [
            (number, progress.step + steps * width, total, length)
            for number, (steps, total, length) in enumerate(finished, progress.episodes + 1)
        ]
        self.records.add_rows("episodes", "%d,%d,%.7g,%d\n", rows)
        progress.episodes += len(rows)
        returns = progress.recent_returns + [row[2] for row in rows[-_RECENT_EPISODES:]]
        progress.recent_returns = returns[-_RECENT_EPISODES:]

    def _record_trace(self) -> None:
        if self.agent.has_q:
            numbers, values = self.collector.trace.since(self.traced, self.trace_rows)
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
                self._keep_if_best(self._evaluate(final=False))
            progress.evaluated_at = progress.step
        overdue = time.monotonic() > self.saved_time + config.checkpoint.seconds
        if overdue or progress.step >= _next_multiple(progress.saved_at, config.checkpoint.every):
            self.save()

    def _log(self) -> None:
        if means := self.agent.log.take_means():
            self.records.add("train", {"step": self.progress.step, **means})
        # Nothing new can be logged until it has learned, so play needn't stop for that.
        idle = 0 if self.collector.pauses_at_ends else self.agent.steps_until_learning() - 1
        self.progress.logged_at = self.progress.step + idle * self.config.env.num_envs

    def _evaluate(self, final: bool) -> Evaluation:
        result = self.examiner.evaluate(self.progress, final)
        self.records.add("eval", {"step": self.progress.step, **result.row()})
        return result

    def _keep_if_best(self, result: Evaluation) -> None:
        progress, score = self.progress, result.row()["return_mean"]
        if progress.best_return is None or score >= progress.best_return:
            progress.best_return, progress.best_step = score, progress.step
            self.best = self.policy_state.snapshot().copy()
            self.best_env = self.examiner.env_state.copy()

    def _players_tensors(self) -> dict[str, Tensor]:
        left_out = {id(part) for part in (self.agent, *self.envs.unsaved())}
        held = walk(self.collector, "", {}, lambda part: id(part) in left_out)
        return {name: value.detach() for name, value in held if isinstance(value, Tensor)}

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
        held |= saving.prefixed(self.best_env, "best_env.")
        values: dict[str, Any] = {
            "progress": asdict(self.progress),
            "records": self.records.secure(),
            "agent": agent.changes,
            "envs": [env.changes for env in envs],
            "best": self.best and self.best.changes,
            "best_env": self.best_env.changes,
            "generators": saving.global_generators(),
            "executor": self.agent.executor.save(),
        }
        checkpoint.save(self.folder / "checkpoint", held, values)

    def _restore(self, saved: checkpoint.Checkpoint) -> dict[str, int]:
        self.progress = Progress(**saved.values["progress"])
        if self.progress.best_return is not None:
            self.best = Snapshot(saved.values["best"], saved.tensors("best."))
            self.best_env = Snapshot(saved.values.get("best_env", {}), saved.tensors("best_env."))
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
        self.examiner.close()
