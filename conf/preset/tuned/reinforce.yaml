default:
  steps: 300_000
  algo: {lr: 1e-3, critic_lr: 3e-3, initial_std: 0.5, normalise_observations: true}
  network: {hidden: [64, 64], activation: tanh}
unfamiliar:
  algo: {normalise_observations: true}
unfamiliar_rewards:
  algo: {normalise_rewards: true}
