default:
  steps: 100_000
  algo: {lr: 1e-3, critic_lr: 1e-3, batch_size: 128, random_steps: 1_000}
  network: {hidden: [128, 128]}
unfamiliar:
  algo: {normalise_observations: true}
unfamiliar_rewards:
  algo: {normalise_rewards: true}
pendulum:
  steps: 10_000
  algo: {gamma: 0.98, lr: 3e-3, critic_lr: 3e-3, lr_decay_steps: 100%, tau: 0.02}
  network: {hidden: [64, 64]}
mountaincar_continuous:
  steps: 30_000
  algo:
    {lr_decay_steps: 100%, batch_size: 64, tau: 0.02, n_step: 5, normalise_observations: true,
     random_steps: 0, noise: 0.6, noise_correlation: 0.95}
  network: {hidden: [64, 64]}
