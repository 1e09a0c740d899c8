agent: rlexp.algos.policy_gradient:PolicyGradient
presets: [reinforce]
weight: reward_to_go
