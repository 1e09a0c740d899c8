default:
  algo: {alpha: 0.01, tau: 0.005}
pendulum:
  episodes: 100
  algo:
    {gamma: 0.99, lr: 3e-4, critic_lr: 3e-3, critic_hidden: [128, 128], alpha_lr: 3e-4,
     buffer_size: 100_000, learning_starts: 1_000}
  env: {reward_shift: 8, reward_scale: 0.125}
cartpole:
  episodes: 200
  algo:
    {gamma: 0.98, lr: 1e-3, critic_lr: 1e-2, alpha_lr: 1e-2, buffer_size: 10_000,
     learning_starts: 500,
     target_entropy_share: 0.85}  # ours: the book's target entropy of -1 can't be reached
