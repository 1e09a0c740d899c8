defaults: [double_dqn, _self_]
clipped: true
