defaults: [td3, _self_]
presets: [td3, ddpg]
critics: 1
policy_delay: 1
target_noise: 0
