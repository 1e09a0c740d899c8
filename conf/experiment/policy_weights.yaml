# @package _global_
# The six weights that a policy gradient can use, and how much each varies.
defaults:
  - override /algo: actor_critic
  - override /env: cartpole
report: {columns: [weight_variance]}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo.weight: reward_to_go,return,baseline,q,advantage,td_error
      seed: range(10)
