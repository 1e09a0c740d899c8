algo:
  lr: log(1e-4,1e-2)
  lr_decay_steps: [0, 100%]
  critic_lr: log(1e-4,1e-2)
  gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
  tau: log(0.001,0.1)
  n_step: [1, 2, 3, 5, 8]
  noise: log(0.01,1)
  noise_correlation: [0, 0.5, 0.8, 0.95]
