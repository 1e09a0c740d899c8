defaults:
  - override /env: casino
episodes: 100
eval: {every: 20, episodes: 50, bias_episodes: 50}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: q_learning,double_q_learning
      seed: range(30)
