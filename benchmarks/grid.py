"""Times the training loop over algorithms and sizes: native, eager, and the arithmetic floor.

    python benchmarks/grid.py [PART OF A CASE'S NAME ...]

The floor is the time that a step's matrix products would take at the best rate that BLAS
reaches on one core here.
"""

import math
import os
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import torch

from rlexp.capture.lowering import lower
from rlexp.config.compose import Composer
from rlexp.launch.resolve import Resolver
from rlexp.training.loop import Trainer
from rlexp.training.stopping import Stop

EXAMPLES = Path(__file__).parents[1] / "examples"
SECONDS = 0.6  # of timing for each case and executor
QUIET = "preset=tuned steps=1e9 eval.episodes=0 device=cpu device.threads=1"
OFF_POLICY = "env=pendulum algo.learning_starts=10 algo.train_every=1 algo.buffer_size=10000"
ON_POLICY = "env=cartpole_v1 algo.rollout_steps=128 env.num_envs=4"
OFF_POLICY_ALGOS = ("dqn", "dueling_dqn", "clipped_double_dqn", "c51", "qr_dqn", "rainbow")
OFF_POLICY_ALGOS += ("ddpg", "td3", "sac")


def dqn(hidden: int, batch: int, actions: int = 11) -> tuple[str, str]:
    sizes = f"network.hidden=[{hidden},{hidden}] algo.batch_size={batch} env.n_actions={actions}"
    name = f"double_dqn {hidden}x{hidden}, batch {batch}, {actions} actions"
    return name, f"algo=double_dqn {OFF_POLICY} {sizes}"


def at_64(algo: str, rest: str) -> tuple[str, str]:
    return f"{algo} 64x64", f"algo={algo} network.hidden=[64,64] {rest}"


CASES = dict(
    [
        *(dqn(hidden, batch) for hidden in (32, 128, 256, 512) for batch in (32, 256, 1024)),
        dqn(64, 64, actions=2),
        dqn(64, 64, actions=1000),
        dqn(37, 53, actions=7),
        dqn(301, 99, actions=101),
        *(at_64(algo, f"{OFF_POLICY} algo.batch_size=64") for algo in OFF_POLICY_ALGOS),
        *(at_64(algo, ON_POLICY) for algo in ("reinforce", "actor_critic", "trpo", "ppo")),
        ("sac 256x256", f"algo=sac {OFF_POLICY} network.hidden=[256,256] algo.batch_size=256"),
        ("ppo 512x512", f"algo=ppo {ON_POLICY} network.hidden=[512,512] algo.epochs=2"),
        ("dqn, a user's network", f"algo=dqn {OFF_POLICY} network=residual"),
        ("dqn, a user's env", "algo=dqn env=corridor algo.learning_starts=10 algo.train_every=1"),
        ("dqn on MinAtar", "algo=dqn env=minatar algo.learning_starts=10 algo.buffer_size=10000"),
    ]
)


def blas_peak() -> float:
    """FLOP a second: the better of torch's BLAS and NumPy's, on a large square product."""
    square, rates = np.ones((1024, 1024), np.float32), []
    for matrix in [square, torch.from_numpy(square)] * 5:
        started = time.process_time()
        matrix @ matrix
        rates.append(2 * 1024**3 / (time.process_time() - started))
    return max(rates)


def flop_so_far(trainer: Trainer) -> float:
    return sum(
        function.history.calls * 2 * math.prod(statement.shape) * math.prod(statement.product.depth)
        for method in trainer.agent.executor.methods.values()
        for function in method.functions.values()
        if function.program
        for statement in lower(function.program.recording)
        if statement.product
    )


class Enough(Exception):
    pass


def train_for(trainer: Trainer, steps: int, seconds: float) -> float:
    """At least so many more steps and CPU seconds. Returns the seconds."""
    started, goal = time.process_time(), trainer.progress.step + steps

    def on_progress(_: Trainer) -> None:
        if trainer.progress.step >= goal and time.process_time() >= started + seconds:
            raise Enough

    with suppress(Enough):
        trainer.train(on_progress)
    return time.process_time() - started


def measure(overrides: str) -> tuple[float, float, str]:
    """CPU seconds and FLOP for each env step, and the executor."""
    config = Resolver(1).resolve(Composer([EXAMPLES / "conf"]).compose(overrides.split())).config
    fewest = 1_024 if "rollout_steps" in overrides else 24
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Trainer(config, Path(folder), Stop())) as trainer,
    ):
        train_for(trainer, fewest + 4, 0)  # past compiling
        steps, flop = trainer.progress.step, flop_so_far(trainer)
        seconds = train_for(trainer, fewest, SECONDS)
        steps, flop = trainer.progress.step - steps, flop_so_far(trainer) - flop
        return seconds / steps, flop / steps, trainer.agent.executor.name_for(trainer.agent)


def main() -> None:
    torch.set_num_threads(1)
    sys.path.append(str(EXAMPLES))
    peak = blas_peak()
    print(f"BLAS peak: {peak / 1e9:.0f} GFLOP/s\n")
    print("| case | native, µs a step | eager | eager ÷ native | share of the floor |")
    print("| --- | --: | --: | --: | --: |")
    for name, overrides in CASES.items():
        if not sys.argv[1:] or any(part in name for part in sys.argv[1:]):
            native, flop, executor = measure(f"{QUIET} {overrides}")
            eager, _, _ = measure(f"{QUIET} {overrides} device.capture=false")
            label = name if executor == "native" else f"{name} (ran eager)"
            cells = f"{native * 1e6:,.1f} | {eager * 1e6:,.0f} | {eager / native:.1f}x"
            print(f"| {label} | {cells} | {flop / peak / native:.0%} |", flush=True)


if __name__ == "__main__":
    main()
