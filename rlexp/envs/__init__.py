"""Gymnasium's envs and tensor envs in, clean tensors out."""

from rlexp.envs.tensor_env import TensorEnv

__all__ = ["TensorEnv"]
