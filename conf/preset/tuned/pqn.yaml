default:
  steps: 300_000
  algo:
    {lr: 1e-3, lr_decay_steps: 100%, rollout_steps: 32, batch_size: 64, epochs: 4, max_grad_norm: 10,
     epsilon_decay_steps: 20%, normalise_observations: true, normalise_rewards: true}
  env: {num_envs: 16, n_actions: 11}
  network: {hidden: [64, 64], layer_norm: true}
pixels:
  algo: {lr: 5e-4, batch_size: 128, epochs: 2}
minatar:
  steps: 5_000_000
  algo: {epsilon_decay_steps: 10%, normalise_observations: false, normalise_rewards: false}
  env: {num_envs: 128}
