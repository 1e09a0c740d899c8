"""Hidden parts of an observation, and images among its parts."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from probes import Echo, algo, train, train_guarded

from rlexp.buffers.replay import Replay
from rlexp.core.transition import Transition
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.observations import Observations
from rlexp.envs.settings import EnvSettings
from rlexp.errors import UserError

NESTED = Dict(arm=Dict(angle=Box(0, 9, (2,)), speed=Box(0, 9, (2,))), gear=MultiDiscrete([2, 2]))
SEEN = {"arm": {"angle": [1, 2], "speed": [3, 4]}, "gear": [1, 0]}
CAMERAS = Dict(
    a=Box(-1, 1, (2,)),
    b=Box(0, 255, (7, 6, 3), np.uint8),
    c=Discrete(3),
    d=Box(0, 1, (2, 5, 5), bool),
    e=Box(-1, 1, (2, 5, 5, 1)),
)
CONV = {"network": {"torso": "rlexp.networks.torsos:SmallCNN", "hidden": [4]}}


@pytest.mark.parametrize(
    ("hide", "expected"),
    [
        (["arm"], [0, 0, 0, 0, 0, 1, 1, 0]),
        (["arm.speed", "gear.0"], [1, 2, 0, 0, 0, 0, 1, 0]),
        (["arm.angle.-1"], [1, 0, 3, 4, 0, 1, 1, 0]),
    ],
)
def test_hidden_parts_are_seen_as_zero(hide, expected):
    assert Observations(NESTED, hide=hide).encode(SEEN).tolist() == expected


@pytest.mark.parametrize(
    ("space", "entry", "message"),
    [
        (NESTED, "arm.sped", "Did you mean arm.speed"),
        (NESTED, 0, "no part 0"),
        (Box(0, 1, (4,)), 4, "It has 0 to 3"),
        (Box(0, 1, (4,)), "speed", "Give positions"),
        (CAMERAS["b"], 0, "image"),
    ],
)
def test_hiding_what_isnt_there_is_refused(space, entry, message):
    with pytest.raises(UserError, match=message):
        Observations(space, hide=[entry])


@pytest.mark.parametrize("capture", [False, True])
def test_an_agent_never_sees_what_is_hidden(capture, tmp_path):
    env = {"id": "CartPole-v1", "hide": [1, 3], "twin": capture}
    steps = train(tmp_path, algo("ppo", rollout_steps=99), env, 50, capture).agent.buffer.first(50)
    for obs in (steps.obs, steps.next_obs):
        assert obs[:, ::2].all() and not obs[:, 1::2].any()


def cameras(space=CAMERAS, **more):
    return {"id": Echo.id, "kwargs": {"observations": space}, "max_episode_steps": 3} | more


def test_each_picture_is_cut_out_as_it_would_be_seen_alone():
    spec = GymEnvs(EnvSettings(**cameras(frame_stack=2)), 1, 0).spec
    frames = [CAMERAS.sample() for _ in range(2)]
    obs = torch.tensor(np.concatenate([*map(Observations(CAMERAS).encode, frames)]))[None]
    images, rest = spec.layout.split(obs)
    for key, image, top in zip("bde", images, (255, 1, 1), strict=True):
        alone = np.concatenate([Observations(CAMERAS[key]).encode(frame[key]) for frame in frames])
        assert np.allclose(image[0] * top, alone)
    assert rest.shape == (1, 10) and spec.layout.join(images, rest).equal(obs)


@pytest.mark.parametrize("space", [CAMERAS, Tuple([CAMERAS["b"]])])
def test_replay_keeps_pictures_in_bytes_and_gives_them_back(space):
    envs = GymEnvs(EnvSettings(**cameras(space, frame_stack=2)), 1, 0)
    replay, kept = Replay(envs.spec, 8), []
    envs.reset()
    for _ in range(11):
        envs.step()
        next_obs, reward, _ = envs.finish_step(envs.limit)
        step = Transition(envs.obs, torch.tensor([0]), reward, next_obs, reward, envs.end)
        kept.append((replay.add(step), step.obs.clone(), next_obs.clone()))
        envs.move_on(next_obs)
        envs.reset(envs.end.clone())
    for slot, obs, next_obs in kept[-8:]:
        assert replay[slot].obs.equal(obs) and replay[slot].next_obs.equal(next_obs)
    assert replay.observations.pictures[0].ring.dtype == torch.uint8


@pytest.mark.parametrize(("name", "memory"), [("dqn", None), ("td3", None), ("ppo", "gru")])
def test_pictures_get_conv_networks(name, memory, tmp_path):
    settings = {"learning_starts": 6, "batch_size": 4, "buffer_size": 16, "rollout_steps": 4}
    settings, env = algo(name, settings, normalise_observations=True), cameras()
    env["kwargs"]["actions"] = Box(-1, 1, (1,)) if name == "td3" else None
    network = CONV["network"] | {"memory": memory}
    run = train_guarded if name == "dqn" else train
    agent = run(tmp_path, settings, env, 8, network=network).agent
    acting = agent.online if name == "dqn" else agent.actor
    kernels = [m.weight.shape[1] for m in acting.modules() if isinstance(m, torch.nn.Conv2d)]
    assert kernels == [3, 2, 2] and agent.finished_updates > 0
