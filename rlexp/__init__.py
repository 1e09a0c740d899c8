"""Reinforcement-learning experiments."""
