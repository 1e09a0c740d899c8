algo:
  lr: log(1e-4,3e-2)
  lr_decay_steps: [0, 100%]
  critic_lr: log(3e-4,5e-2)
  gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
  entropy_bonus: [0, 0.001, 0.003, 0.01, 0.03, 0.1]
  initial_std: log(0.2,1.5)
