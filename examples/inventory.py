import torch
from gymnasium.spaces import Box, Discrete

from rlexp.envs import TensorEnv


class Inventory(TensorEnv):
    """Each day, order up to 5 items. They arrive the next day, and the shelf holds 12."""

    observation_space = Box(0, 12, (2,))
    action_space = Discrete(6)
    max_episode_steps = 100

    def __init__(self, price=3.0):
        self.price = price

    def reset(self, count):
        return {"stock": torch.randint(7, (count,)), "ordered": torch.zeros(count).long()}

    def step(self, state, action):
        stock = (state["stock"] + state["ordered"]).clamp(max=12)
        sold = torch.minimum(stock, torch.randint(6, stock.shape))
        reward = self.price * sold - action - 2 * (action > 0) - 0.2 * stock
        return {"stock": stock - sold, "ordered": action}, reward, False

    def observe(self, state):
        return torch.stack([state["stock"], state["ordered"]], 1)
