default:
  algo: {critic_lr: 1e-2, damping: 0.1, epochs: 1}
cartpole:
  episodes: 500
  algo: {gamma: 0.98, gae_lambda: 0.95, max_kl: 5e-4}
pendulum:
  episodes: 2_000
  algo: {gamma: 0.9, gae_lambda: 0.9, max_kl: 5e-5}
  env: {reward_shift: 8, reward_scale: 0.125}
