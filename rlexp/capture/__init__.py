"""Makes a torch function fast. It knows nothing about reinforcement learning."""

from rlexp.capture.draws import drawing_from
from rlexp.capture.executor import Executor, captured

__all__ = ["Executor", "captured", "drawing_from"]
