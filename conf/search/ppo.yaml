algo:
  lr: log(5e-5,1e-2)
  lr_decay_steps: [0, 100%]
  critic_lr: log(2e-4,2e-2)
  gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
  gae_lambda: [0.5, 0.8, 0.9, 0.95, 0.98, 1]
  clip: uniform(0.05,0.5)
  entropy_bonus: [0, 0.001, 0.003, 0.01, 0.03, 0.1]
  initial_std: log(0.2,1.5)
  noise_correlation: [0, 0.5, 0.8, 0.95]
