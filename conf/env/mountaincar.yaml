id: MountainCar-v0
rewards_never_positive: true
