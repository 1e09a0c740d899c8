default:
  steps: 200_000
  algo:
    {lr: 1e-3, critic_lr: 1e-3, lr_decay_steps: 100%, rollout_steps: 256, batch_size: 128,
     epochs: 10, max_grad_norm: 0.5, initial_std: 0.6, normalise_advantages: true,
     normalise_observations: true, normalise_rewards: true}
  env: {num_envs: 4}
  network: {hidden: [64, 64], activation: tanh, init: orthogonal}
pixels:
  algo: {lr: 2.5e-4, critic_lr: 2.5e-4, rollout_steps: 128, epochs: 4, entropy_bonus: 0.01}
cartpole_v1:
  steps: 50_000
  algo: {lr: 2e-3, critic_lr: 2e-3}
acrobot:
  algo: {lr: 2e-3, critic_lr: 2e-3, gae_lambda: 0.9}
mountaincar:
  steps: 100_000
  algo: {lr: 2e-3, critic_lr: 2e-3, noise_correlation: 0.7}
lunarlander:
  steps: 250_000
  algo: {lr: 2e-3, critic_lr: 2e-3, gamma: 0.995, gae_lambda: 0.97}
pendulum:
  steps: 100_000
  algo:
    {lr: 7e-4, critic_lr: 2e-3, gamma: 0.95, gae_lambda: 0.9, batch_size: 64, noise_correlation: 0.5}
  network: {activation: relu}
mountaincar_continuous:
  steps: 10_000
  algo:
    {lr: 5e-4, critic_lr: 2e-3, rollout_steps: 64, batch_size: 64, initial_std: 0.5,
     noise_correlation: 0.95}
# With network=gru or network=lstm, these go on top. They were tuned with the velocities hidden.
cartpole_v1_memory:
  algo: {lr: 1e-3, gamma: 0.98, gae_lambda: 0.9, sequence_length: 16}
  network: {activation: relu}
pendulum_memory:
  algo:
    {lr: 4e-4, critic_lr: 1e-3, rollout_steps: 128, sequence_length: 8, initial_std: 0.8,
     noise_correlation: 0.75}
