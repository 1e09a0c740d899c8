# @package _global_
# Does the dueling head gain more as the actions grow?
defaults:
  - override /env: pendulum
report: {baseline: dqn}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: dqn,dueling_dqn
      env.n_actions: 11,15,25
      seed: range(20)
