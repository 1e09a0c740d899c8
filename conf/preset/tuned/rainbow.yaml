default:
  algo: {importance_steps: 100%}
cartpole: &cartpole
  steps: 50_000
cartpole_v1: *cartpole
