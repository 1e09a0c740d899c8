algo:
  noisy_sigma: log(0.1,3)
  priority_exponent: uniform(0,1)
  noise_correlation: null  # it is for ε-greedy, which Rainbow doesn't use
