algo:
  max_kl: log(2e-5,0.1)
  critic_lr: log(2e-4,2e-2)
  gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
  gae_lambda: [0.5, 0.8, 0.9, 0.95, 0.98, 1]
  damping: log(0.01,1)
  initial_std: log(0.2,1.5)
  noise_correlation: [0, 0.5, 0.8, 0.95]
