"""An algorithm of your own: `rlexp train algo=mellow`."""

from rlexp.algos import DQN, DQNSettings


class MellowSettings(DQNSettings):
    omega: float = 10.0  # becomes algo.omega


class MellowDQN(DQN):
    """Bootstraps from a soft maximum, log(mean(exp(ωQ))) / ω, which lies below the maximum."""

    Settings = MellowSettings
    unsupported = ("double", "clipped", "distribution")

    def next_value(self, next_obs):
        q, omega = self.target(next_obs), self.settings.omega
        count = self.allowed(next_obs).sum(1)  # all the actions, unless the env has a mask
        return ((omega * q).logsumexp(1) - count.log()) / omega
