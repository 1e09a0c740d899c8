default:
  algo: {atoms: 10}
pixels:
  algo: {atoms: 64}
cartpole: &cartpole
  algo: {n_step: 8}
cartpole_v1: *cartpole
acrobot:
  algo: {atoms: 8}
mountaincar:
  algo: {gamma: 0.99, lr: 2e-3, n_step: 3, epsilon: 0.05, noise_correlation: 0.9}
lunarlander:
  steps: 50_000
  algo: {gamma: 0.993, batch_size: 128, n_step: 4}
  network: {activation: relu}
