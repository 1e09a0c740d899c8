defaults: [q_learning, _self_]
double: true
