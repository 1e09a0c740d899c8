agent: rlexp.algos.trpo:TRPO
presets: [trpo]
