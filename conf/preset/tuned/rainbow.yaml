default:
  algo: {importance_steps: 100%, epsilon_decay_steps: 0}
cartpole: &cartpole
  steps: 50_000
cartpole_v1: *cartpole
acrobot: &only_noisy_layers_explore
  algo: {epsilon_decay_steps: 0}
minatar: *only_noisy_layers_explore
atari: *only_noisy_layers_explore
mountaincar:  # from `rlexp tune`; see docs/results.md
  algo:
    {lr: 2.29e-3, train_every: 4, target_every: 148, atoms: 21, noisy_sigma: 0.48,
     priority_exponent: 0.43, epsilon_decay_steps: 15%}
