# @package _global_
# The textbook's four policy-gradient methods on CartPole.
defaults:
  - override /env: cartpole
report: {baseline: reinforce}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: reinforce,actor_critic,trpo,ppo
      seed: range(30)
