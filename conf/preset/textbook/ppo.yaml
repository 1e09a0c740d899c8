default:
  algo: {epochs: 10, clip: 0.2}
cartpole:
  episodes: 500
  algo: {gamma: 0.98, gae_lambda: 0.95, lr: 1e-3, critic_lr: 1e-2}
pendulum:
  episodes: 2_000
  algo: {gamma: 0.9, gae_lambda: 0.9, lr: 1e-4, critic_lr: 5e-3}
  env: {reward_shift: 8, reward_scale: 0.125}
