"""The pieces of the training loop that join an agent to its envs."""
