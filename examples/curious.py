"""PPO with an exploration bonus: `rlexp train algo=curious env=mountaincar`."""

from rlexp.algos import PPO, NonNegative, PPOSettings


class CuriousSettings(PPOSettings):
    curiosity: NonNegative = 1.0


class CuriousPPO(PPO):
    """A network learns to imitate a fixed random one. It does worst in states that it has seldom
    seen, so its error is a reward for novelty (Burda et al., 2019)."""

    Settings = CuriousSettings
    logged = (*PPO.logged, "novelty")

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.fixed = self.network(outputs=16).requires_grad_(False)
        self.imitator = self.network(outputs=16)
        self.imitator_optimiser = self.adam(self.imitator, settings.lr)

    def novelty(self, obs):
        return (self.imitator(obs) - self.fixed(obs)).square().mean(1)

    def shaped_reward(self, step):
        return step.reward + self.settings.curiosity * self.novelty(self.normalise(step.next_obs))

    def update(self, rollout):
        super().update(rollout)
        novelty = rollout.mean(self.novelty(rollout.next_obs))
        self.imitator_optimiser.minimise(novelty)
        self.log(novelty=novelty)
