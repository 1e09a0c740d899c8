"""Builds the agent that a config describes."""

from dataclasses import replace

import torch
from torch import nn

from rlexp.algos.base.agent import Agent, Context
from rlexp.algos.base.lookup import look_up_states
from rlexp.algos.base.mask_checks import check_masks
from rlexp.algos.base.memory import connect_memories
from rlexp.algos.base.parts import with_parts
from rlexp.algos.base.variants import exposes_tensors, runs_between_replays
from rlexp.capture import Executor
from rlexp.config.schema import RunConfig
from rlexp.core.machine import own_cores
from rlexp.core.plugins import load_class
from rlexp.core.randomness import derive_seed, seed_globals
from rlexp.core.spec import Spec
from rlexp.core.user_code import is_users
from rlexp.envs.batch import Envs
from rlexp.envs.build import is_users_tensor_env
from rlexp.envs.make import is_stock
from rlexp.envs.settings import EnvSettings
from rlexp.errors import UserError
from rlexp.networks.builder import Builder
from rlexp.networks.torsos import ConvNet

_ITS_CODE = ("id", "wrappers")


def require_device(name: str) -> None:
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda, but torch finds no CUDA GPU here. Use device=cpu.")


def build_agent(config: RunConfig, spec: Spec, plays: EnvSettings | None = None) -> Agent:
    """`plays` is an env that it is to play in place of the config's."""
    device = config.device
    require_device(device.name)
    native = device.capture and device.name == "cpu"
    threads = own_cores() if device.threads == "auto" else device.threads
    # Torch's rounding depends on its number of threads, and native code's doesn't.
    torch.set_num_threads(1 if native else device.reserved_threads)
    seed_globals(config.seed)
    torch.manual_seed(derive_seed(config.seed, "torch"))
    torso = load_class(config.network.torso, nn.Module, "network.torso")
    if not issubclass(torso, ConvNet):  # any other takes the vector as it is
        spec = replace(spec, pictures=())
    builder = Builder(config.network, torso, spec.layout if spec.pictures else None)
    agent_class = load_class(config.algo.agent, Agent, "algo.agent")  # type: ignore[type-abstract]
    envs = [plays] if plays else [config.env, config.eval_env]
    guarded = any(map(is_users, (agent_class, torso))) or any(map(is_users_tensor_env, envs))
    context = Context(spec, builder, Executor(native, threads, guarded), config.seed)
    with torch.device(device.name):
        agent = with_parts(agent_class, config.algo)(config.algo, context)
        connect_memories(agent)
    check_masks(agent)
    look_up_states(agent, spec.one_hot and not is_users(agent_class))
    has_users_python = not all(is_stock(env) or is_users_tensor_env(env) for env in envs)
    agent.executor.interleaved = has_users_python or runs_between_replays(agent)
    agent.executor.exposed = has_users_python or exposes_tensors(agent)
    return agent


def relax_guard(agent: Agent, envs: Envs, config: RunConfig) -> None:
    """Most envs can change plain values at most, which are ten times quicker to check."""
    has_one_env = all(getattr(config.env, k) == getattr(config.eval_env, k) for k in _ITS_CODE)
    if agent.executor.guarded and has_one_env and not envs.may_touch_tensors():
        agent.executor.exposed = runs_between_replays(agent) and exposes_tensors(agent)
