"""Time recurrent and masked PPO beside sb3-contrib's, on one core and on Gymnasium's own envs.

    python benchmarks/masks_and_memory.py

Both sides have the same networks, rollouts, minibatches and epochs. Neither evaluates.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

from peers import (
    CORES,
    HERE,
    SCRIPTS,
    cpu_name,
    peer_python,
    print_table,
    repeat,
    rlexp_command,
    time_run,
)

EXAMPLES = HERE.parent / "examples"
SHARED = {
    **{"algo": "ppo", "env": "gym", "env.num_envs": 4, "network.hidden": [64, 64]},
    **{"algo.rollout_steps": 256, "algo.batch_size": 128, "algo.epochs": 10},
    **{"algo.lr": 3e-4, "algo.max_grad_norm": 0.5},
}
OURS = {
    **{"algo.critic_lr": 3e-4, "algo.lr_decay_steps": 0, "env.twin": "false", "eval.episodes": 0},
    **{"algo.normalise_observations": "false", "algo.normalise_rewards": "false"},
    "hydra.run.dir": "run",
}
LSTM = {"network": "lstm", "network.memory_size": 64}
WORKLOADS = {
    "lstm_cartpole": LSTM | {"env.id": "CartPole-v1", "env.hide": [1, 3], "steps": 2_048},
    "lstm_pendulum": LSTM | {"env.id": "Pendulum-v1", "env.hide": [2], "steps": 2_048},
    "masked_taxi": {"env.id": "Taxi-v4", "steps": 4_096},
    "masked_battery": {"env.id": "battery:Battery", "steps": 4_096},
}
OURS_LONGER = 8  # so that a run lasts long enough to time


def compare(name: str, python: str, repeats: int, prices: str) -> list[str]:
    settings = (
        SHARED | WORKLOADS[name] | ({"env.kwargs.prices": prices} if "battery" in name else {})
    )
    ours = rlexp_command(settings | OURS | {"steps": OURS_LONGER * settings["steps"]})
    theirs = [python, str(SCRIPTS / "run_sb3_contrib.py"), json.dumps(settings)]
    commands = {"rlexp": ours, "sb3-contrib": theirs}
    jobs = {tool: partial(time_run, command, CORES[-1:]) for tool, command in commands.items()}
    us, them = (median(t.loop_us for t in runs) for runs in repeat(jobs, repeats).values())
    return [name, f"{us:,.0f}", f"{them:,.0f}", f"{them / us:.1f}x"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--python", help="one that has sb3-contrib; by default it is installed")
    args = parser.parse_args()
    python = args.python or str(peer_python("sb3"))
    with TemporaryDirectory() as data:
        subprocess.run([sys.executable, EXAMPLES / "battery.py"], cwd=data, check=True)
        rows = [compare(name, python, args.repeats, f"{data}/train.csv") for name in args.workloads]
    title = f"µs an env step of the training loop, median of {args.repeats}. {cpu_name()}"
    print_table(title, ["workload", "rlexp", "sb3-contrib", "ratio"], rows)
