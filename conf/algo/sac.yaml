agent: rlexp.algos.sac:SAC
presets: [sac]
