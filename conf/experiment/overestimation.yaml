# @package _global_
# Does Double DQN overestimate less than DQN, and at what cost in learning speed?
defaults:
  - override /env: pendulum
first_seed: 1000  # lower seeds were looked at while the measures were chosen
max_seeds: 100
report:
  baseline: dqn
  metrics: [bias, q_above_zero_share, auc]
  names: {env.n_actions: actions}
  estimator_figure: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: dqn,double_dqn
      env.n_actions: 11,25
      seed: auto
