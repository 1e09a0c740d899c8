agent: rlexp.algos.ppo:PPO
presets: [ppo]
