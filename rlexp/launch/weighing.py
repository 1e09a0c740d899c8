"""Refuses a network that can't be trained in this machine's memory, before it is filled in."""

from collections.abc import Callable

from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from rlexp.algos.base.agent import Agent
from rlexp.config.schema import RunConfig
from rlexp.core.machine import total_memory
from rlexp.core.plugins import user_modules
from rlexp.errors import TooLarge

# Peak memory over the size of the weights, at the least. Gradients, Adam, targets and the best
# policy each take a copy, and native code is first checked against eager torch on more copies.
_NATIVE, _EAGER = 22, 6
_UNKNOWN = 2  # a user's own network may be mostly frozen
_ADVICE = "Lower network.hidden, or the number of actions or atoms."


def _copies(config: RunConfig) -> int:
    if config.device.name != "cpu":
        return 0  # they are on the GPU, where torch says at once if there is no room
    if user_modules(config.as_dict() | {"env": {"id": "", "wrappers": []}, "eval": {}}):
        return _UNKNOWN
    return _NATIVE if config.device.capture else _EAGER


def weigh(config: RunConfig, build: Callable[[], Agent]) -> tuple[Agent, int]:
    """The agent, and the bytes that training it takes."""
    needed, copies, memory = 0, _copies(config), total_memory()

    def require(size: int, what: str, advice: str) -> None:
        if size > memory:
            raise TooLarge(
                f"{what} at least {size / 1e9:,.1f} GB and this machine has "
                f"{memory / 1e9:,.1f} GB. {advice}"
            )

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal needed
        needed += copies * parameter.nbytes  # it takes up none until it is initialised
        require(needed, "Training this network needs", _ADVICE)

    with register_module_parameter_registration_hook(count):
        try:
            agent = build()
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):
                raise
            raise TooLarge(
                f"The system won't reserve that much memory, of its {memory / 1e9:,.1f} GB. "
                "Lower algo.buffer_size, network.hidden, or the number of actions or atoms."
            ) from None
    needed += getattr(agent.buffer, "bytes", 0)
    require(needed, "The network and the buffer together need", "Lower algo.buffer_size.")
    return agent, needed
