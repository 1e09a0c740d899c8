# @package _global_
# Rainbow with one part taken out at a time.
defaults:
  - override /algo: rainbow
  - override /env: cartpole_v1
cases:
  - label=rainbow
  - label=no_double algo.double=false
  - label=no_dueling algo.dueling=false
  - label=no_n_step algo.n_step=1
  - label=no_priorities algo.prioritised=false
  - label=no_noise algo.noisy=false algo.epsilon=0.03 algo.epsilon_decay_steps=20%
  - label=no_distribution algo.distribution=none
report: {baseline: rainbow}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(10)
