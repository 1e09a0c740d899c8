default:
  algo: {gamma: 0.98, batch_size: 64, epsilon: 0.01}
  network: {hidden: [128]}
cartpole:
  episodes: 500
  algo: {lr: 2e-3, target_every: 10, buffer_size: 10_000, learning_starts: 500}
pendulum:
  episodes: 200
  algo: {lr: 1e-2, target_every: 50, buffer_size: 5_000, learning_starts: 1_000}
  env: {n_actions: 11}
cartpole_shaped:
  episodes: 250
  algo:
    {gamma: 0.9, lr: 1e-2, batch_size: 128, epsilon: 0.1, target_every: 100,
     buffer_size: 2_000, learning_starts: 2_000}
  network: {hidden: [50, 30], init: normal}
