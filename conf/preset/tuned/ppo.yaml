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
