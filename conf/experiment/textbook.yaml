# @package _global_
# Every experiment of Hands-on Reinforcement Learning (Zhang, Shen and Yu), chapters 7-14.
defaults:
  - override /preset: textbook
cases:
  - algo=dqn env=cartpole
  - algo=dqn env=pendulum
  - algo=double_dqn env=pendulum
  - algo=dueling_dqn env=pendulum
  - algo=reinforce env=cartpole
  - algo=actor_critic env=cartpole
  - algo=trpo env=cartpole
  - algo=trpo env=pendulum
  - algo=ppo env=cartpole
  - algo=ppo env=pendulum
  - algo=ddpg env=pendulum
  - algo=sac env=pendulum
  - algo=sac env=cartpole
  - algo=clipped_double_dqn env=pendulum
  - algo=double_dqn env=cartpole_shaped
report:
  references:  # the mean of the last 10 training episodes of the book's one run
    - {algo: dqn, env: cartpole, value: 200, source: book}
    - {algo: dqn, env: pendulum, value: -293, source: book}
    - {algo: double_dqn, env: pendulum, value: -279, source: book}
    - {algo: dueling_dqn, env: pendulum, value: -230, source: book}
    - {algo: reinforce, env: cartpole, value: 186, source: book}
    - {algo: actor_critic, env: cartpole, value: 200, source: book}
    - {algo: trpo, env: cartpole, value: 200, source: book}
    - {algo: trpo, env: pendulum, value: -296, source: book}
    - {algo: ppo, env: cartpole, value: 187, source: book}
    - {algo: ppo, env: pendulum, value: -236, source: book}
    - {algo: ddpg, env: pendulum, value: -197, source: book}
    - {algo: sac, env: pendulum, value: -171, source: book}
    - {algo: sac, env: cartpole, value: 198, source: book}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(10)
