"""A network of your own: `rlexp train network=residual`."""

from torch import nn


class Residual(nn.Module):
    """Maps a batch of observations to a batch of features. rlexp adds the heads."""

    def __init__(self, shape, width=64):
        super().__init__()
        self.embed = nn.Linear(shape[0], width)
        self.block = nn.Sequential(nn.ReLU(), nn.Linear(width, width))

    def forward(self, obs):
        features = self.embed(obs)
        return (features + self.block(features)).relu()
