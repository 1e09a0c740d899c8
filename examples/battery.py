"""A battery that trades on hourly prices. `python battery.py` makes up some price files."""

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium import spaces

SELL, WAIT, BUY = range(3)
DAY, WEEK = 24, 168


class Battery(gym.Env):
    """Each hour of one week, sell a unit, wait, or buy one. A tenth of what it sells is lost."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(
        prices=spaces.Box(-np.inf, np.inf, (2,)),  # now, and the mean of the last day
        clock=spaces.Box(-1, 1, (3,)),  # the hour on a circle, and the share of the week left
        charge=spaces.Box(0, 1, (1,)),
    )

    def __init__(self, prices, capacity=4):
        self.prices, self.capacity = pd.read_csv(prices)["price"].to_numpy(float), capacity

    def action_masks(self):
        return [self.charge > 0, True, self.charge < self.capacity]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour = DAY * int(self.np_random.integers(1, (len(self.prices) - WEEK) // DAY))
        self.hours_left, self.charge = WEEK, 0
        return self.observe(), {}

    def step(self, action):
        price = self.prices[self.hour]
        profit = {SELL: 0.9 * price, WAIT: 0.0, BUY: -price}[action]
        self.charge += action - WAIT
        self.hour, self.hours_left = self.hour + 1, self.hours_left - 1
        return self.observe(), profit, self.hours_left == 0, False, {}

    def observe(self):
        angle, last_day = 2 * np.pi * self.hour / DAY, self.prices[self.hour - DAY : self.hour]
        return {
            "prices": np.float32([self.prices[self.hour], last_day.mean()]),
            "clock": np.float32([np.sin(angle), np.cos(angle), self.hours_left / WEEK]),
            "charge": np.float32([self.charge / self.capacity]),
        }


def make_up_prices(name, weeks, seed, midday_dip=0):
    """Dear in the morning and the evening, at a level that drifts from day to day."""
    random, hours = np.random.default_rng(seed), np.arange(weeks * WEEK)
    shape = 12 * np.cos(4 * np.pi * (hours - 7) / DAY) - 8 * np.cos(2 * np.pi * hours / DAY)
    shape -= midday_dip * np.exp(-((hours % DAY - 13) ** 2) / 12)
    level = 60 + pd.Series(random.normal(0, 80, len(hours))).ewm(span=100).mean()
    prices = level + shape + random.normal(0, 6, len(hours))
    prices.round(2).to_csv(name, header=["price"], index_label="hour")


if __name__ == "__main__":
    make_up_prices("train.csv", weeks=52, seed=0)
    make_up_prices("valid.csv", weeks=13, seed=1)
    make_up_prices("test.csv", weeks=13, seed=2)
    make_up_prices("solar.csv", weeks=13, seed=3, midday_dip=40)
    make_up_prices("solar_test.csv", weeks=13, seed=4, midday_dip=40)
