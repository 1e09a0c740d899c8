# The grid must span the discounted returns.
default:
  algo: {v_min: -100, v_max: 100}
pixels:
  algo: {v_min: -10, v_max: 10}
cartpole: &cartpole
  algo: {v_min: 0, v_max: 100}
cartpole_v1: *cartpole
acrobot: &costs
  algo: {v_min: -100, v_max: 0}
mountaincar: *costs
pendulum:
  algo: {gamma: 0.98, v_min: -500, v_max: 0}
