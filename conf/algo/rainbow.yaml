defaults: [c51, _self_]
presets: [dqn, c51, rainbow]
double: true
dueling: mean
n_step: 3
prioritised: true
noisy: true
epsilon: 0  # the noisy layers explore
