id: CartPole-v1
shaping: cartpole  # learns from 1 - |x|/x_limit - |angle|/angle_limit
