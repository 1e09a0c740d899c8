"""The maximisation-bias task (Sutton and Barto, example 6.7)."""

import gymnasium as gym


class Casino(gym.Env):
    """At the door, an even action goes home with 0, and an odd one goes in. Inside, every action
    pays -0.1 on average, with a deviation of 1. So going in is a mistake, but the best of ten
    noisy estimates makes it look good."""

    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.inside = False
        return 0, {}

    def step(self, action):
        if self.inside:
            return 1, self.np_random.normal(-0.1, 1), True, False, {}
        self.inside = action % 2 == 1
        return int(self.inside), 0.0, not self.inside, False, {}


gym.register("Casino-v0", Casino, max_episode_steps=2)
