"""Trades for one week with an exported policy. It needs neither rlexp nor torch."""

import sys

import onnxruntime
from battery import Battery

session = onnxruntime.InferenceSession(sys.argv[1])
env = Battery("solar_test.csv")
obs, _ = env.reset(seed=0)
total, has_ended = 0.0, False
while not has_ended:
    inputs = {name: [part] for name, part in obs.items()} | {"mask": [env.action_masks()]}
    (actions,) = session.run(None, inputs)
    obs, profit, has_ended, _, _ = env.step(actions[0])
    total += profit
print(f"The week's profit: {total:.0f}")
