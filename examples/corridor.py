"""An env of your own: `rlexp train env=corridor`."""

import gymnasium as gym


class Corridor(gym.Env):
    """Walk left or right. Each step costs 1, until the right end is reached."""

    def __init__(self, length=6):
        self.length = length
        self.observation_space = gym.spaces.Discrete(length)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # draw any random numbers from self.np_random
        self.position = 0
        return self.position, {}

    def step(self, action):
        self.position = max(0, self.position + (1 if action else -1))
        return self.position, -1.0, self.position == self.length - 1, False, {}


gym.register("Corridor-v0", Corridor, max_episode_steps=50)
