"""Looking a discrete state up gives what the product with its one-hot row would."""

import pytest
import torch
from gymnasium.spaces import Discrete
from probes import Echo, algo, make_trainer, train
from torch.testing import assert_close

from rlexp.algos import DQN
from rlexp.core.holdings import tensors

ENV = {"id": Echo.id, "kwargs": {"observations": Discrete(120, start=-3)}, "max_episode_steps": 9}
SETTINGS = algo("dqn", learning_starts=8, batch_size=8, buffer_size=64, normalise_observations=True)
NETWORK = {"network": {"hidden": [8, 4]}}


class Variant(DQN):
    pass


def looks_up(trainer):
    return trainer.agent.online[0].features.torso.takes_one_hot


def test_it_learns_the_same_as_with_the_product(tmp_path):
    quick = train(tmp_path / "a", SETTINGS, ENV, 30, capture=True, **NETWORK)
    plain = train(tmp_path / "b", SETTINGS | {"agent": f"{__name__}:Variant"}, ENV, 30, **NETWORK)
    assert looks_up(quick) and not looks_up(plain) and quick.agent.executor.reasons() == {}
    assert_close(tensors(quick.agent.online), tensors(plain.agent.online))


@pytest.mark.parametrize(
    ("settings", "env"), [({"noisy": True}, {}), ({}, {"frame_stack": 2}), ({}, {"hide": [0]})]
)
def test_it_is_only_for_a_plain_layer_on_one_hot_rows(settings, env, tmp_path):
    assert not looks_up(make_trainer(tmp_path, SETTINGS | settings, ENV | env, 1, **NETWORK))


def test_a_run_that_normalises_its_states_keeps_the_product(tmp_path):
    trainer = make_trainer(tmp_path, SETTINGS, ENV, 1, **NETWORK)
    trainer.agent.normalise.exempt.copy_(torch.tensor(False))  # as in format 1
    trainer.save()
    assert not looks_up(make_trainer(tmp_path, SETTINGS, ENV, 1, **NETWORK))
