defaults: [dqn, _self_]
agent: maxmin:Maxmin
