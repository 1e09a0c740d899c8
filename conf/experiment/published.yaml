# @package _global_
# The tuned presets beside the scores in RL Baselines3 Zoo's benchmark.md. Tuning used seeds from 100.
defaults:
  - override /preset: tuned
eval: {every: 100%, episodes: 100}
cases:
  - algo=dqn env=cartpole_v1
  - algo=dqn env=acrobot
  - algo=dqn env=mountaincar
  - algo=dqn env=lunarlander
  - algo=qr_dqn env=cartpole_v1
  - algo=qr_dqn env=acrobot
  - algo=qr_dqn env=mountaincar
  - algo=qr_dqn env=lunarlander
  - algo=ppo env=cartpole_v1
  - algo=ppo env=acrobot
  - algo=ppo env=mountaincar
  - algo=ppo env=lunarlander
  - algo=ppo env=pendulum
  - algo=ppo env=mountaincar_continuous
  - algo=trpo env=cartpole_v1
  - algo=trpo env=acrobot
  - algo=trpo env=mountaincar
  - algo=trpo env=lunarlander
  - algo=trpo env=pendulum
  - algo=trpo env=mountaincar_continuous
  - algo=sac env=pendulum
  - algo=sac env=mountaincar_continuous
  - algo=td3 env=pendulum
  - algo=td3 env=mountaincar_continuous
  - algo=ddpg env=pendulum
  - algo=ddpg env=mountaincar_continuous
report:
  references:
    - {algo: dqn, env: cartpole_v1, value: 500, steps: 50_000, source: published}
    - {algo: dqn, env: acrobot, value: -76.6, steps: 100_000, source: published}
    - {algo: dqn, env: mountaincar, value: -100.8, steps: 120_000, source: published}
    - {algo: dqn, env: lunarlander, value: 154, steps: 100_000, source: published}
    - {algo: qr_dqn, env: cartpole_v1, value: 500, steps: 50_000, source: published}
    - {algo: qr_dqn, env: acrobot, value: -69.1, steps: 100_000, source: published}
    - {algo: qr_dqn, env: mountaincar, value: -106.0, steps: 120_000, source: published}
    - {algo: qr_dqn, env: lunarlander, value: 70, steps: 100_000, source: published}
    - {algo: ppo, env: cartpole_v1, value: 500, steps: 100_000, source: published}
    - {algo: ppo, env: acrobot, value: -73.5, steps: 1_000_000, source: published}
    - {algo: ppo, env: mountaincar, value: -110.4, steps: 1_000_000, source: published}
    - {algo: ppo, env: lunarlander, value: 242, steps: 1_000_000, source: published}
    - {algo: ppo, env: pendulum, value: -172, steps: 100_000, source: published}
    - {algo: ppo, env: mountaincar_continuous, value: 88.3, steps: 20_000, source: published}
    - {algo: trpo, env: cartpole_v1, value: 500, steps: 100_000, source: published}
    - {algo: trpo, env: acrobot, value: -83.1, steps: 100_000, source: published}
    - {algo: trpo, env: mountaincar, value: -107.3, steps: 100_000, source: published}
    - {algo: trpo, env: lunarlander, value: 133, steps: 200_000, source: published}
    - {algo: trpo, env: pendulum, value: -175, steps: 100_000, source: published}
    - {algo: trpo, env: mountaincar_continuous, value: 92.5, steps: 50_000, source: published}
    - {algo: sac, env: pendulum, value: -157, steps: 20_000, source: published}
    - {algo: sac, env: mountaincar_continuous, value: 94.7, steps: 50_000, source: published}
    - {algo: td3, env: pendulum, value: -152, steps: 20_000, source: published}
    - {algo: td3, env: mountaincar_continuous, value: 93.5, steps: 300_000, source: published}
    - {algo: ddpg, env: pendulum, value: -152, steps: 20_000, source: published}
    - {algo: ddpg, env: mountaincar_continuous, value: 93.5, steps: 300_000, source: published}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(10)
