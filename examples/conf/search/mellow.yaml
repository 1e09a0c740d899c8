# Beside DQN's ranges, which it inherits.
algo:
  omega: log(0.1,100)
