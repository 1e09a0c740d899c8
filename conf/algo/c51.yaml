defaults: [dqn, _self_]
presets: [dqn, c51]
distribution: categorical
