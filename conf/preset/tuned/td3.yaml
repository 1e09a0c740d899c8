default:
  steps: 100_000
  algo: {lr: 1e-3, critic_lr: 1e-3, batch_size: 128, random_steps: 1_000}
  network: {hidden: [128, 128]}
