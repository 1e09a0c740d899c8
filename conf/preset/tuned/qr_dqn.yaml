default:
  algo: {atoms: 10}
pixels:
  algo: {atoms: 64}
cartpole: &cartpole
  algo: {n_step: 8}
cartpole_v1: *cartpole
mountaincar:
  algo: {gamma: 0.99, lr: 2e-3, n_step: 3, epsilon: 0.05, noise_correlation: 0.9}
lunarlander:
  steps: 50_000
  algo: {gamma: 0.993, train_every: 2}
