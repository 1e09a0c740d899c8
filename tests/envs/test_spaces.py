"""Gymnasium's spaces, one by one and through training."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Tuple
from probes import Echo, algo, make_agent, table, train

from rlexp.core.spec import Spec
from rlexp.envs.actions import Actions
from rlexp.envs.observations import Observations
from rlexp.errors import UserError

TINY = {"learning_starts": 4, "batch_size": 4, "buffer_size": 20, "rollout_steps": 8, "epochs": 1}
UNEVEN = Box(np.float32([0, -10]), np.float32([1, 30]))


def pixels(*shape):
    return Box(0, 255, shape, np.uint8)


def played(folder, name, steps=16, env=(), settings=(), **spaces):
    env = {"id": Echo.id, "kwargs": spaces, "max_episode_steps": 5} | dict(env)
    image = len(Observations(Echo(**spaces).observation_space).shape) == 3
    network = {"hidden": [4], "torso": f"rlexp.networks.torsos:{'SmallCNN' if image else 'MLP'}"}
    evaluation = {"every": steps, "episodes": 1, "bias_episodes": 0}
    settings = algo(name, TINY, **dict(settings))
    trainer = train(folder, settings, env, steps, network=network, eval=evaluation)
    assert np.isfinite(table(trainer, "train").tolist()).all()
    return trainer


@pytest.mark.parametrize("name", ["dqn", "ppo"])
@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (Box(-1, 1, (3,), np.float64), (3,)),
        (Box(-1, 1, ()), (1,)),
        (Box(-5, 5, (2, 3), np.int64), (6,)),
        (Box(-1, 1, (2, 2, 2)), (8,)),
        (Box(-1, 1, (2, 2, 2, 2)), (16,)),
        (Box(-1, 1, (40, 2, 50)), (4_000,)),
        (Discrete(3, start=-1), (3,)),
        (MultiDiscrete([2, 3], start=[5, -1]), (5,)),
        (MultiBinary([2, 2]), (4,)),
        (Dict(a=Discrete(2), b=Tuple([Box(0, 1, (2,)), MultiBinary(3)])), (7,)),
        (pixels(3, 64, 64), (3, 64, 64)),
        (pixels(64, 64, 3), (3, 64, 64)),
        (pixels(21, 16, 3), (3, 21, 16)),
        (pixels(12, 16), (1, 12, 16)),
        (pixels(2, 8, 8, 3), (6, 8, 8)),
        (pixels(2, 3, 8, 8), (6, 8, 8)),
        (Box(0, 1, (10, 10, 12), bool), (12, 10, 10)),
        (Box(0, 1, (8, 8, 3)), (3, 8, 8)),
    ],
    ids=lambda value: str(value)[:40],
)
def test_observation_spaces_train(space, shape, name, tmp_path):
    assert played(tmp_path, name, observations=space).envs.spec.obs_shape == shape


@pytest.mark.parametrize("name", ["actor_critic", "trpo", "td3", "sac"])
def test_images_serve_continuous_control(name, tmp_path):
    played(tmp_path, name, observations=pixels(8, 8, 3), actions=UNEVEN, env={"frame_stack": 2})


def test_both_channel_orders_give_the_same_bytes():
    image = np.random.default_rng(0).integers(256, size=(2, 9, 12, 3), dtype=np.uint8)
    channels_first = image.transpose(0, 3, 1, 2)
    for obs in (image[0], channels_first[0]):
        observations = Observations(pixels(*obs.shape))
        assert np.array_equal(observations.encode(obs), channels_first[0])
        assert observations.dtype == torch.uint8
    for stack in (image, channels_first):
        encoded = Observations(pixels(*stack.shape)).encode(stack)
        assert np.array_equal(encoded, np.concatenate(channels_first))


def test_discrete_observations_are_one_hot_from_their_start():
    encode = Observations(Discrete(3, start=-1)).encode
    assert np.array_equal([encode(value) for value in (-1, 0, 1)], np.eye(3))


def test_pixels_inside_a_dict_are_scaled_like_any_others():
    space = Dict(a=Box(0, 255, (1,), np.uint8), b=Tuple([Discrete(2), pixels(8, 8, 3)]))
    encoded = Observations(space).encode({"a": [255], "b": (1, np.full((8, 8, 3), 51, np.uint8))})
    np.testing.assert_allclose(encoded, [255, 0, 1, *[0.2] * 192])


def test_the_order_of_dict_keys_does_not_matter():
    encode = Observations(Dict(a=Box(0, 9, (1,)), b=Box(0, 9, (1,)))).encode
    assert encode({"a": [1], "b": [2]}).tolist() == encode({"b": [2], "a": [1]}).tolist() == [1, 2]


@pytest.mark.parametrize("name", ["dqn", "ppo", "sac"])
@pytest.mark.parametrize(
    ("space", "grid", "options"),
    [
        (Discrete(3, start=-1), None, [[-1, 0, 1]]),
        (MultiDiscrete([2, 3], start=[5, -1]), None, [[5, 6], [-1, 0, 1]]),
        (MultiBinary(2), None, [[0, 1]] * 2),
        (UNEVEN, 2, [[0, 1], [-10, 30]]),
    ],
    ids=["Discrete", "MultiDiscrete", "MultiBinary", "grid"],
)
def test_the_env_sees_every_action_and_no_other(space, grid, options, name, tmp_path):
    settings = {} if name == "ppo" else {"random_steps": 80, "learning_starts": 78}
    trainer = played(tmp_path, name, 80, actions=space, env={"n_actions": grid}, settings=settings)
    seen = trainer.envs.members[0].unwrapped.actions
    assert all(space.contains(action) for action in seen)
    assert {tuple(np.ravel(action)) for action in seen} == set(itertools.product(*options))


@pytest.mark.parametrize("name", ["ppo", "td3", "sac"])
@pytest.mark.parametrize(
    "space",
    [UNEVEN, Box(-1, 2, (2, 2), np.float64), Box(0.1, 0.7, ()), Box(-3, 3, (2,), np.int64)],
    ids=["uneven", "matrix", "scalar", "integers"],
)
def test_continuous_actions_stay_in_their_space(space, name, tmp_path):
    seen = played(tmp_path, name, actions=space).envs.members[0].unwrapped.actions
    assert all(space.contains(action) for action in seen)


def test_actions_are_scaled_for_each_dimension():
    commands = Actions(UNEVEN, None).command(torch.tensor([[-1, 1], [0, -0.5], [3, -3]]))
    assert commands.tolist() == [[0, 30], [0.5, 0], [1, -10]]


def test_ppos_ratio_uses_the_sample_before_clipping(tmp_path):
    settings = {"initial_std": 3, "batch_size": 8}
    trainer = played(tmp_path, "ppo", 8, actions=UNEVEN, settings=settings)
    stored = trainer.agent.buffer.steps.action.numpy()
    assert abs(stored).max() > 2
    expected = UNEVEN.low + (stored.clip(-1, 1) + 1) / 2 * (UNEVEN.high - UNEVEN.low)
    np.testing.assert_allclose(trainer.envs.members[0].unwrapped.actions, expected, atol=1e-5)
    assert table(trainer, "train")["kl"] == pytest.approx(0, abs=1e-7)  # of its only update


def test_the_grid_is_even_and_includes_both_bounds():
    commands = Actions(Box(-2, 2, (1,)), 11).command(torch.arange(11))
    assert commands[:, 0].tolist() == pytest.approx([-2 + 0.4 * i for i in range(11)])


def test_a_two_by_two_box_with_two_bins_has_sixteen_actions():
    actions = Actions(Box(-1, 1, (2, 2)), 2)
    every = np.array([actions.to_env(row) for row in actions.command(torch.arange(16)).tolist()])
    assert np.prod(actions.choices) == 16
    assert np.unique(every, axis=0).shape == (16, 2, 2)


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
def test_unbounded_actions_suit_ppo_and_are_refused_where_bounds_are_needed(bound, tmp_path):
    space = Box(-bound, bound, (1,))
    seen = played(tmp_path / "ppo", "ppo", actions=space).envs.members[0].unwrapped.actions
    assert np.abs(seen).max() < 10
    for name, env in [("sac", {}), ("td3", {}), ("dqn", {"n_actions": 3})]:
        with pytest.raises(UserError, match="needs bounded actions"):
            played(tmp_path / name, name, actions=space, env=env)


def test_too_many_actions_are_refused_with_their_count():
    spec = Spec((1,), choices=Actions(Box(-1, 1, (17,)), 11).choices)
    with pytest.raises(UserError, match=f"{11**17:,} actions"):
        make_agent("dqn", spec)


def test_spaces_that_cannot_work_are_refused():
    with pytest.raises(UserError, match="no fixed size"):
        Observations(Sequence(Discrete(2)))
    with pytest.raises(UserError, match="aren't supported"):
        Actions(Dict(a=Discrete(2)), None)
    with pytest.raises(UserError, match="no effect"):
        Actions(Discrete(2), 5)
