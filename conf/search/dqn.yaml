# What `rlexp tune` searches for DQN, and for all that build on it. See docs/tuning.md.
# No range here changes the cost of a run, so no trial wins by computing more.
algo:
  lr: log(1e-4,2e-2)
  lr_decay_steps: [0, 100%]
  gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
  target_every: log(10,2000)
  n_step: [1, 2, 3, 5, 8]
  epsilon: log(0.002,0.2)
  epsilon_decay_steps: uniform(0%,50%)
  noise_correlation: [0, 0.5, 0.8, 0.95]
