"""Device placement without a GPU: the meta device stands in for it, under CUDA's rules."""

import pytest
import torch
from gymnasium import spaces
from probes import Echo, algo
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rlexp.config.schema import RunConfig
from rlexp.core.holdings import tensors
from rlexp.envs.gym_envs import GymEnvs
from rlexp.training.build import build_agent
from rlexp.training.collector import Collector
from rlexp.training.evaluator import Evaluator
from rlexp.training.stopping import Stop

aten = torch.ops.aten
ROLLOUT = 4


class LikeCuda(TorchDispatchMode):
    """Refuses to mix devices where CUDA would, and makes up the values that the host reads."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        operands = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if not any(x.is_meta for x in operands):
            return op(*args, **kwargs)
        if op is aten._local_scalar_dense.default:
            return True if args[0].dtype == torch.bool else ROLLOUT
        if op is aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
            return torch.zeros(args[0].shape, dtype=kwargs.get("dtype", args[0].dtype))
        if op is not aten.copy_.default:
            written = operands[0] if op._schema.is_mutable else None
            on_host = [x for x in operands if not x.is_meta and (x.ndim or x is written)]
            assert not on_host, f"{op} mixes devices"
        return op(*args, **kwargs)


def test_the_stand_in_notices_mixed_devices():
    with LikeCuda(), pytest.raises(AssertionError, match="mixes devices"):
        torch.zeros(3)[torch.zeros(2, dtype=torch.int64, device="meta")]


EVERYTHING = {
    "learning_starts": 0,
    "random_steps": 2,
    "buffer_size": 8,
    "target_every": 1,
    "epsilon_decay_steps": 9,
    "lr_decay_steps": 9,
    "max_grad_norm": 1,
    "rollout_steps": ROLLOUT,
    "batch_size": 2,
    "epochs": 1,
    "cg_steps": 1,
    "entropy_bonus": 0.1,
    "normalise_advantages": True,
    "normalise_rewards": True,
}
CHOICES, FORCES = spaces.MultiDiscrete([2, 3]), spaces.Box(-1, 1, (2,))
CASES = [(name, CHOICES, {}) for name in ("dqn", "clipped_double_dqn", "qr_dqn", "rainbow", "pqn")]
CASES += [(name, space, {}) for name in ("trpo", "ppo", "sac") for space in (CHOICES, FORCES)]
CASES += [
    ("reinforce", CHOICES, {"weight": "return", "reduction": "sum"}),
    ("actor_critic", CHOICES, {"weight": "baseline", "noise_correlation": 0.5}),
    ("actor_critic", FORCES, {"weight": "advantage", "initial_std": 1, "noise_correlation": 0.5}),
    ("td3", FORCES, {}),
    ("ddpg", FORCES, {}),
]


def act_observe_learn_and_evaluate(name, actions, settings, pixels):
    observations = spaces.Box(0, 255, (8, 8, 3), "uint8") if pixels else None
    kwargs = {"observations": observations, "actions": actions}
    config = RunConfig.from_dict(
        {
            "preset": "none",
            "steps": 1,
            "algo": algo(name, EVERYTHING, normalise_observations=not pixels, **settings),
            "env": {"id": Echo.id, "kwargs": kwargs, "frame_stack": 1 + pixels},
            "network": {"torso": f"rlexp.networks.torsos:{'SmallCNN' if pixels else 'MLP'}"},
            "device": {"capture": False},
            "eval": {"every": 1},
        }
    )
    device = config.device.model_copy(update={"name": "meta"})
    envs = GymEnvs(config.env, 1, seed=0)
    envs.reset()
    agent = build_agent(config.model_copy(update={"device": device}), envs.spec)
    collector, evaluator = Collector(agent, envs, Stop(), True), Evaluator(agent, envs, 1, Stop())
    with LikeCuda():
        collector.play(1)
        agent.learn(1, episode_ended=False)
        if name == "td3":
            agent.captured_update()  # the delayed one
        collector.trace.since(0, 10)
        evaluator.play(1, "greedy")
        if agent.has_critic:
            evaluator.play(1, "assess")
        agent.buffer.cut_episodes()
    return {name for name, tensor in tensors(agent).items() if not tensor.is_meta}


@pytest.mark.parametrize(("name", "actions", "settings"), CASES, ids=lambda value: str(value)[:18])
def test_every_algorithm_stays_on_its_device(name, actions, settings):
    assert act_observe_learn_and_evaluate(name, actions, settings, pixels=False) == set()


@pytest.mark.parametrize(("name", "actions"), [("dqn", CHOICES), ("ppo", CHOICES), ("sac", FORCES)])
def test_so_do_conv_networks(name, actions):
    assert act_observe_learn_and_evaluate(name, actions, {}, pixels=True) == set()


def test_large_arrays_stay_on_the_host(monkeypatch):
    monkeypatch.setattr("rlexp.buffers.storage._SMALL", 1_000)
    on_host = act_observe_learn_and_evaluate("dqn", CHOICES, {}, pixels=True)
    assert on_host == {"buffer.observations.ring", "buffer.observations.firsts"}
