agent: tabular:QLearning
gamma: 1
lr: 0.1
