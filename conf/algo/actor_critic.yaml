agent: rlexp.algos.policy_gradient:PolicyGradient
presets: [actor_critic]
weight: td_error
