default:
  steps: 100_000
  algo:
    {lr: 1e-3, lr_decay_steps: 100%, batch_size: 64, train_every: 2, target_every: 250,
     epsilon: 0.03, epsilon_decay_steps: 20%, max_grad_norm: 10}
  env: {n_actions: 11}
  network: {hidden: [64, 64]}
pixels:
  algo: {lr: 2.5e-4, batch_size: 32, train_every: 4, target_every: 1_000, loss: huber}
unfamiliar:
  algo: {normalise_observations: true}
unfamiliar_rewards:
  algo: {normalise_rewards: true}
cartpole: &cartpole
  steps: 25_000
  algo: {lr: 2e-3, target_every: 100, n_step: 3, normalise_observations: true}
cartpole_v1: *cartpole
acrobot:
  steps: 50_000
  algo:
    {lr: 3e-3, batch_size: 128, buffer_size: 50_000, train_every: 1, target_every: 50,
     epsilon: 0.05, epsilon_decay_steps: 10%, normalise_observations: true}
  env: {reward_scale: 0.1}
  network: {hidden: [64, 64, 64], activation: silu}
mountaincar:
  steps: 60_000
  algo:
    {gamma: 0.98, lr: 4e-3, target_every: 100, n_step: 2, normalise_observations: true,
     epsilon: 0.02, epsilon_decay_steps: 30%, noise_correlation: 0.95}
  env: {reward_scale: 0.1}
lunarlander:
  algo:
    {gamma: 0.995, lr: 2e-3, target_every: 200, n_step: 5, epsilon: 0.05, loss: huber,
     normalise_observations: true}
  env: {reward_scale: 0.1}
  network: {activation: silu}
minatar:
  steps: 250_000
  algo:
    {lr: 1e-3, target_every: 500, n_step: 3, learning_starts: 5_000, epsilon: 0.05,
     epsilon_decay_steps: 10%}
atari:
  steps: 10_000_000
  algo:
    {lr: 1e-4, lr_decay_steps: 0, learning_starts: 10_000, epsilon: 0.01, epsilon_decay_steps: 10%}
