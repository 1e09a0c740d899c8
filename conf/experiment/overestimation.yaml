# @package _global_
# Does Double DQN overestimate less, and does that change as the actions grow?
defaults:
  - override /env: pendulum
report: {baseline: dqn, estimator_figure: true}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: dqn,double_dqn,clipped_double_dqn
      env.n_actions: 11,15,25
      seed: range(20)
