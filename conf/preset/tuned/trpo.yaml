default:
  steps: 200_000
  algo:
    {critic_lr: 1e-3, rollout_steps: 256, batch_size: 128, epochs: 10, initial_std: 0.6,
     normalise_advantages: true, normalise_observations: true, normalise_rewards: true}
  env: {num_envs: 4}
  network: {hidden: [64, 64], activation: tanh, init: orthogonal}
