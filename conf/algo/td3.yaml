agent: rlexp.algos.td3:TD3
presets: [td3]
