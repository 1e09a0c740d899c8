defaults: [dqn, _self_]
presets: [dqn, qr_dqn]
distribution: quantile
