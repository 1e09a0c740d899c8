id: ALE/Pong-v5
atari_preprocessing: true
frame_stack: 4
clip_rewards: true
life_loss_is_terminal: true
