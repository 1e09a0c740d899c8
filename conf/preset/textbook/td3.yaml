# The book has only DDPG. TD3 gets the same settings, so that comparing them is fair.
pendulum:
  episodes: 200
  algo:
    {gamma: 0.98, lr: 3e-4, critic_lr: 3e-3, critic_hidden: [64, 64], tau: 0.005,
     buffer_size: 10_000, learning_starts: 1_000,
     noise: 0.005}  # a torque of 0.01
  network: {hidden: [64]}
