agent: rlexp.algos.dqn:DQN
presets: [dqn]
