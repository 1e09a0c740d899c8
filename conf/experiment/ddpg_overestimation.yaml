# @package _global_
# Does TD3 overestimate less than DDPG? Both get the textbook's DDPG settings.
defaults:
  - override /env: pendulum
report: {baseline: ddpg}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: ddpg,td3
      seed: range(10)
