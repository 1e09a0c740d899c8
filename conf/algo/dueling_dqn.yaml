defaults: [dqn, _self_]
dueling: mean
