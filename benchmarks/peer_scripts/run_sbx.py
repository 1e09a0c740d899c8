"""Train SBX's SAC on the JSON settings in argv[1], and write run.json in this folder."""

import json
import sys
import time
from pathlib import Path

import gymnasium as gym
import jax
from sbx import SAC

WARM_UP = 20  # updates that aren't timed, so that compiling doesn't count


def main() -> None:
    s = json.loads(sys.argv[1])
    model = SAC(
        "MlpPolicy",
        gym.make(s["env.id"]),
        policy_kwargs={"net_arch": {"pi": s["network.hidden"], "qf": s["algo.critic_hidden"]}},
        gamma=s["algo.gamma"],
        batch_size=s["algo.batch_size"],
        learning_rate=s["algo.lr"],
        buffer_size=s["algo.buffer_size"],
        learning_starts=s["algo.learning_starts"],
        tau=s["algo.tau"],
        seed=0,
    )
    model.learn(s["algo.learning_starts"] + WARM_UP, log_interval=None)
    start = time.perf_counter()  # the steps before learning starts are timed for rlexp alone
    updates = s["steps"] - s["algo.learning_starts"]
    model.learn(updates, log_interval=None, reset_num_timesteps=False)
    jax.block_until_ready(model.policy.actor_state)
    result = {"train_seconds": time.perf_counter() - start, "steps": s["steps"]}
    Path("run.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
