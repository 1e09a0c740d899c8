id: Pendulum-v1
rewards_never_positive: true
smoothing: 5
