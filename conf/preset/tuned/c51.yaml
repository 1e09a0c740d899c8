# The grid must span the discounted returns, after env.reward_scale.
default:
  algo: {v_min: -100, v_max: 100}
pixels:
  algo: {v_min: -10, v_max: 10}
unfamiliar_rewards:  # normalised returns stay within 10
  algo: {v_min: -12.5, v_max: 12.5}
cartpole: &cartpole
  algo: {v_min: 0, v_max: 100}
cartpole_v1: *cartpole
acrobot:
  algo: {lr: 1e-3, v_min: -10, v_max: 0}
mountaincar:
  algo: {v_min: -5, v_max: 0}
lunarlander:
  algo: {v_min: -25, v_max: 25}
pendulum:
  algo: {gamma: 0.98, v_min: -500, v_max: 0}
