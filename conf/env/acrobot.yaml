id: Acrobot-v1
rewards_never_positive: true
