"""Gymnasium's own envs, with the presets as they ship."""

import gymnasium as gym
import pytest

import rlexp

FAMILIES = ("gymnasium.envs.classic_control", "gymnasium.envs.toy_text", "gymnasium.envs.box2d")
IDS = [name for name, spec in gym.registry.items() if str(spec.entry_point).startswith(FAMILIES)]
QUICK = ("FrozenLake-v1", "Blackjack-v1", "Taxi")


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
@pytest.mark.parametrize(
    "env_id", [pytest.param(i, marks=() if i.startswith(QUICK) else pytest.mark.slow) for i in IDS]
)
def test_smoke_run(env_id, algo, tmp_path):
    if "box2d" in gym.registry[env_id].entry_point:
        pytest.importorskip("Box2D")
    overrides = {"experiment": "smoke", "algo": algo, "env": "gym", "env.id": env_id}
    run = rlexp.train(overrides | {"hydra.run.dir": str(tmp_path / "run")})
    assert run.info["status"] == "finished" and len(run.train) and len(run.eval) == 2
