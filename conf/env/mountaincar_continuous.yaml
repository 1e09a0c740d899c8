id: MountainCarContinuous-v0
