algo:
  noisy_sigma: log(0.1,3)
  priority_exponent: uniform(0,1)
  epsilon_decay_steps: null  # these two are for ε-greedy; here the noisy layers explore
  noise_correlation: null
