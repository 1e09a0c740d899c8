default:
  steps: 200_000
  algo:
    {critic_lr: 1e-3, rollout_steps: 256, batch_size: 128, epochs: 10, initial_std: 0.6,
     normalise_advantages: true, normalise_observations: true, normalise_rewards: true}
  env: {num_envs: 4}
  network: {hidden: [64, 64], activation: tanh, init: orthogonal}
cartpole_v1:
  steps: 50_000
acrobot:
  steps: 50_000
  algo: {max_kl: 0.02}
mountaincar:
  steps: 100_000
  algo: {max_kl: 0.02, critic_lr: 3e-3, gae_lambda: 0.97, batch_size: 64, noise_correlation: 0.8}
lunarlander:
  steps: 198_656  # the whole rollouts within 200,000
  algo:
    {max_kl: 0.015, critic_lr: 3e-3, gamma: 0.995, gae_lambda: 0.97, rollout_steps: 512, epochs: 5}
pendulum:
  steps: 100_000
  algo: {critic_lr: 3e-3, gamma: 0.95, gae_lambda: 0.9, noise_correlation: 0.5}
  network: {activation: relu}
mountaincar_continuous:
  steps: 25_000
  algo: {rollout_steps: 128, initial_std: 0.7, noise_correlation: 0.9}
