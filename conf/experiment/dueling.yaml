# @package _global_
# Does Dueling DQN learn faster than DQN, and does its lead grow with the actions?
defaults:
  - override /env: pendulum
first_seed: 1000  # lower seeds were looked at while the measure was chosen
max_seeds: 120
report:
  baseline: dqn
  metrics: [auc]
  names: {env.n_actions: actions}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: dqn,dueling_dqn
      env.n_actions: 11,15,25
      seed: auto
