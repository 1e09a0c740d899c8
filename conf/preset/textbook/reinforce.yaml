cartpole:
  episodes: 1_000
  algo: {gamma: 0.98, lr: 1e-3, critic_lr: 1e-2}
