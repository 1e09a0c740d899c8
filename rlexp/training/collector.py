"""Plays training episodes, and traces max Q on the way."""

import math
import time
from itertools import repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlexp.algos.base.agent import Agent
from rlexp.capture import captured
from rlexp.core.transition import Transition
from rlexp.envs.batch import Envs
from rlexp.training.endings import Endings, Episode
from rlexp.training.player import Player
from rlexp.training.stopping import Stop

TRACE_ROWS = 4_096  # the trace must be read at least this often
_SMOOTHING = 0.005
_LONGEST_CALL = 0.05  # seconds: Python hears of Ctrl-C only between native calls


class QTrace:
    """Max Q of each visited state, as a mean over the envs, and its moving average."""

    transient = ("rows",)  # they have been read by the time of a checkpoint

    def __init__(self, device: torch.device, envs: int) -> None:
        self.weight = 1 - (1 - _SMOOTHING) ** envs  # so that it counts env steps
        self.rows = torch.zeros(TRACE_ROWS, 2, device=device)
        self.count, self.above_zero = (torch.tensor(0, device=device) for _ in range(2))
        self.smoothed = torch.zeros((), device=device)
        self.peak = torch.tensor(-math.inf, device=device)

    def add(self, max_q: Tensor) -> None:
        self.smoothed.lerp_(max_q, self.weight)
        self.above_zero.add_(self.smoothed > 0)
        self.peak.clamp_(min=self.smoothed)
        self.rows[self.count[None] % TRACE_ROWS] = torch.stack([max_q, self.smoothed])
        self.count.add_(1)

    def since(self, start: int, in_full: int) -> tuple[np.ndarray, np.ndarray]:
        """The numbers and values of the rows to keep: after `in_full`, fewer at each doubling."""
        numbers = np.arange(start, int(self.count)) + 1
        doublings = np.ceil(np.log2(np.maximum(numbers / in_full, 1))).astype(int)
        numbers = numbers[numbers % 2**doublings == 0]
        return numbers, self.rows.cpu().numpy()[(numbers - 1) % TRACE_ROWS]

    def summary(self) -> dict[str, float]:
        if not (count := int(self.count)):
            return {}
        return {"q_above_zero_share": int(self.above_zero) / count, "q_peak": float(self.peak)}


class Collector(Player):
    def __init__(self, agent: Agent, envs: Envs, stop: Stop, pauses_at_ends: bool) -> None:
        super().__init__(agent, envs, envs.limit, stop)
        self.trace = QTrace(self.device, envs.spec.num_envs)
        self.endings, self.pauses_at_ends = Endings(envs.spec.num_envs), pauses_at_ends
        self.burst = 1  # rounds of a routine at a time. No result depends on it

    def choose(self, obs: Tensor, *mode: Any) -> Tensor:
        action, max_q = self.policy(self.agent.act_in_training, obs)
        if max_q is not None:
            self.trace.add(self.in_env_units(max_q.float().mean()))
        return action

    def observe(self, step: Transition) -> None:
        self.agent.observe(step)

    def collect(self, step: int, steps: int) -> tuple[int, list[Episode]]:
        """From env step `step`, step every env up to `steps` times, until the agent's `learn` has
        to be called. Returns how often, and the episodes that were finished."""
        envs, arrays = self.envs, self.envs.arrays
        if envs.capturable:
            until = envs.any_end if self.pauses_at_ends else envs.is_faulty
            steps = min(steps, self.endings.room)
            routine = self.agent.routine(step)
            if routine and (rounds := min(routine.rounds, steps // routine.every, self.burst)):
                started = time.perf_counter()
                played = self.endless_step.alternate(*routine[:3], rounds, until)
                seconds_a_round = (time.perf_counter() - started) * routine.every / played
                self.burst = min(2 * self.burst, 1 + int(_LONGEST_CALL / (seconds_a_round + 1e-9)))
            else:
                played = self.endless_step.repeat(self._until_learning(steps), until=until)
            envs.require_finite()
            return played, self.endings.take(played)
        played = self.play(self._until_learning(steps))
        if not arrays.any_end:
            return played, []
        envs.require_finite()
        totals, lengths = arrays.total[arrays.end].tolist(), arrays.length[arrays.end].tolist()
        self.start_episodes()
        return played, list(zip(repeat(played), totals, lengths))

    def _until_learning(self, steps: int) -> int:
        return min(steps, self.agent.steps_until_learning())

    @captured
    def endless_step(self) -> None:
        """Tensor envs start their next episodes without leaving native code."""
        self.before_step()
        self.move_envs()
        self.after_step()
        self.note_endings()
        self.start_envs()
        self.after_start()

    @captured
    def note_endings(self) -> None:
        envs = self.envs
        envs.end.logical_and_(~envs.is_faulty)  # a new episode would hide what went wrong
        self.endings.add(envs.end, envs.total, envs.length)
