algo:
  lr: log(1e-4,1e-2)
  gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
  q_lambda: [0, 0.3, 0.5, 0.65, 0.8, 0.9, 0.95]
  epsilon: log(0.005,0.3)
  epsilon_decay_steps: uniform(0%,50%)
  noise_correlation: [0, 0.5, 0.8, 0.95]
