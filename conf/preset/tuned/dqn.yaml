default:
  steps: 100_000
  algo:
    {lr: 1e-3, lr_decay_steps: 100%, batch_size: 64, train_every: 2, target_every: 250,
     epsilon: 0.03, epsilon_decay_steps: 20%, max_grad_norm: 10}
  env: {n_actions: 11}
  network: {hidden: [64, 64]}
pixels:
  algo: {lr: 2.5e-4, batch_size: 32, train_every: 4, target_every: 1_000, loss: huber}
minatar:
  steps: 1_000_000
  algo: {lr: 5e-4, learning_starts: 5_000, epsilon: 0.05, epsilon_decay_steps: 10%}
atari:
  steps: 10_000_000
  algo:
    {lr: 1e-4, lr_decay_steps: 0, learning_starts: 10_000, epsilon: 0.01, epsilon_decay_steps: 10%}
