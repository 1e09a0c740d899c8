agent: rlexp.algos.pqn:PQN
presets: [pqn]
