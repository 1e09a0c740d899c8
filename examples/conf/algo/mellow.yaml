defaults: [dqn, _self_]
agent: mellow:MellowDQN
