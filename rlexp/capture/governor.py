"""Decides how many threads a program runs on. That changes no result, so the clock may decide."""

import math

_WINDOW_SECONDS = 0.1
_GIVE_UP_SECONDS = 0.004  # a trial ends once it is this far behind
_LONGEST_PATIENCE = 64  # windows
_PRICE = 0.15  # twice the threads have to be 2^0.15 times as quick, which is 11%
_SLOWDOWN = 1.25  # from one window to the next, after which fewer threads are tried at once


class Governor:
    """Now and then it tries twice or half the threads for a moment, and keeps what is quicker.

    So it needn't know why threads don't pay: the cores may be busy, far apart, or under a quota.
    """

    def __init__(self, most: int) -> None:
        self.most = most
        self.threads = self.chosen = 1  # they differ during a trial
        self.cost = math.inf  # of a replay on the chosen threads, in the last window
        self.seconds, self.replays = 0.0, 0  # in this window
        self.waited, self.patience = 0, 1  # windows since the last trial, and between two
        self.upward = True

    def note(self, replays: int, seconds: float) -> None:
        self.replays += replays
        self.seconds += seconds
        cost = self.seconds * self.threads**_PRICE / self.replays
        is_trial = self.threads != self.chosen
        is_lost = is_trial and (cost - self.cost) * self.replays > _GIVE_UP_SECONDS
        window = _WINDOW_SECONDS if self.cost < math.inf else _WINDOW_SECONDS / 10
        if is_lost or self.seconds >= window:
            self.seconds, self.replays = 0.0, 0
            (self._end_trial if is_trial else self._end_window)(cost)

    def _end_trial(self, cost: float) -> None:
        if cost < self.cost:
            self.chosen, self.cost, self.patience = self.threads, cost, 1
        else:
            self.threads, self.upward = self.chosen, not self.upward
            self.patience = min(4 * self.patience, _LONGEST_PATIENCE)

    def _end_window(self, cost: float) -> None:
        has_slowed = self.chosen > 1 and cost > _SLOWDOWN * self.cost
        self.cost, self.waited = cost, self.waited + 1
        if has_slowed or self.waited >= self.patience:
            may_rise = self.upward and self.chosen < self.most and not has_slowed
            self.upward, self.waited = may_rise or self.chosen == 1, 0
            self.threads = min(2 * self.chosen, self.most) if self.upward else self.chosen // 2
