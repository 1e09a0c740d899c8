"""What every tool is asked to do.

Each hyperparameter is stated once, under rlexp's name for it. rlexp gets the settings as overrides,
and the scripts in peer_scripts/ translate the same settings into their library's arguments.
"""

from dataclasses import dataclass
from typing import Any

Settings = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    title: str
    settings: Settings
    peers: tuple[str, ...] = ("sb3", "rejax")
    has_twin: bool = True  # rlexp can play a captured copy of the env, or Gymnasium's own
    sb3_share: float = 1.0  # of the steps, where all of them would take minutes

    def scaled(self, scale: float) -> Settings:
        """The settings with fewer steps, though never so few that learning doesn't start."""
        fewest = 2 * self.settings.get("algo.learning_starts", 1)
        return self.settings | {"steps": max(round(self.settings["steps"] * scale), fewest)}


ON_POLICY: Settings = {
    "env": "cartpole_v1",
    "env.id": "CartPole-v1",
    "env.num_envs": 4,
    "network.hidden": [64, 64],
    "network.activation": "tanh",
    "algo.gamma": 0.99,
    "algo.gae_lambda": 0.95,
    "algo.batch_size": 128,
    # As the peers have them.
    "algo.normalise_advantages": True,
    "algo.normalise_observations": False,
    "algo.normalise_rewards": False,
    "algo.lr_decay_steps": 0,
}

WORKLOADS = {
    "A": Workload(
        "Double DQN on Pendulum, textbook settings (Stable-Baselines3 has only plain DQN)",
        {
            "algo": "double_dqn",
            "env": "pendulum",
            "env.id": "Pendulum-v1",
            "steps": 40_000,
            "env.n_actions": 11,
            "network.hidden": [128],
            "network.activation": "relu",
            "algo.gamma": 0.98,
            "algo.lr": 0.01,
            "algo.batch_size": 64,
            "algo.buffer_size": 5_000,
            "algo.learning_starts": 1_000,
            "algo.train_every": 1,
            "algo.target_every": 50,
            "algo.epsilon": 0.01,
        },
    ),
    "B": Workload(
        "SAC on Pendulum, 64x64 ReLU, batch 100",
        {
            "algo": "sac",
            "env": "pendulum",
            "env.id": "Pendulum-v1",
            "preset": "textbook",
            "steps": 10_000,
            "network.hidden": [64, 64],
            "network.activation": "relu",
            "algo.critic_hidden": [64, 64],
            "algo.gamma": 0.99,
            "algo.lr": 0.001,
            "algo.critic_lr": 0.001,  # the peers have one rate for all their networks
            "algo.tau": 0.005,
            "algo.batch_size": 100,
            "algo.buffer_size": 10_000,  # no larger than the run: rejax pays for empty slots too
            "algo.learning_starts": 100,
        },
    ),
    "C": Workload(
        "PPO on CartPole-v1, 4 envs x 128 steps, 4 epochs of 4 minibatches, 64x64 tanh",
        {
            "algo": "ppo",
            **ON_POLICY,
            "steps": 500_000,
            "algo.rollout_steps": 128,
            "algo.epochs": 4,
            "algo.lr": 0.0003,
            "algo.critic_lr": 0.0003,
            "algo.clip": 0.2,
            "algo.entropy_bonus": 0.01,
            "algo.max_grad_norm": 0.5,
        },
        sb3_share=0.1,
    ),
    "trpo": Workload(
        "TRPO on CartPole-v1, 4 envs x 512 steps, 10 critic epochs, 64x64 tanh (sb3-contrib)",
        {
            "algo": "trpo",
            **ON_POLICY,
            "steps": 100_000,
            "algo.rollout_steps": 512,
            "algo.epochs": 10,
            "algo.critic_lr": 0.001,
            "algo.cg_steps": 10,
            "algo.damping": 0.1,
            "algo.max_kl": 0.01,
        },
        peers=("sb3",),
    ),
    "D": Workload(
        "DQN on Pong, conv network, batch 32 every 4 steps",
        {
            "algo": "dqn",
            "env": "atari",
            "env.id": "ALE/Pong-v5",
            "steps": 2_000,
            "algo.gamma": 0.99,
            "algo.lr": 0.0001,
            "algo.batch_size": 32,
            "algo.buffer_size": 10_000,
            "algo.learning_starts": 100,
            "algo.train_every": 4,
            "algo.target_every": 250,
            "algo.epsilon": 0.01,  # from the start, so that acting pays for the network
            "algo.epsilon_decay_steps": 0,
            "eval.episodes": 0,
            "device": "cpu",
        },
        peers=("sb3",),
        has_twin=False,
    ),
}
WORKLOADS["E"] = Workload(
    "PPO on CartPole-v1, 256 envs x 32 steps, 1 epoch of 8 minibatches, 64x64 tanh",
    WORKLOADS["C"].settings
    | {"steps": 2**21, "env.num_envs": 256, "algo.rollout_steps": 32}
    | {"algo.epochs": 1, "algo.batch_size": 1_024},
    peers=("rejax",),
)
WORKLOADS["F"] = Workload(
    "SAC on HalfCheetah-v5, 256x256 ReLU, batch 256",
    WORKLOADS["B"].settings
    | {"env": "gym", "env.id": "HalfCheetah-v5", "algo.presets": [], "steps": 1_500}
    | {"network.hidden": [256, 256], "algo.critic_hidden": [256, 256], "algo.batch_size": 256}
    | {"algo.lr": 0.0003, "algo.critic_lr": 0.0003, "eval.episodes": 0},
    peers=("sbx",),
    has_twin=False,
)


def on_env(name: str, env_id: str, peers: tuple[str, ...] = ("rejax",), **more: Any) -> Workload:
    workload = WORKLOADS[name]
    settings = workload.settings | {"env": "gym", "env.id": env_id, "algo.presets": []}
    title = workload.title.replace("CartPole-v1", env_id)
    return Workload(title, settings | more, peers, has_twin=False)


for name in "CE":
    WORKLOADS |= {
        f"{name}-acrobot": on_env(name, "Acrobot-v1"),
        f"{name}-mountaincar": on_env(name, "MountainCar-v0"),
        f"{name}-pendulum": on_env(name, "Pendulum-v1", **{"algo.initial_std": 1}),
        f"{name}-inventory": on_env(name, "inventory:Inventory", peers=()),
    }
WORKLOADS["slow"] = on_env("C", "slow_env:SlowCartPole", (), steps=5_120, **{"eval.episodes": 0})


def resized_a(steps: int, hidden: int, batch: int, actions: int) -> Workload:
    sizes = {"network.hidden": [hidden] * 2, "algo.batch_size": batch, "env.n_actions": actions}
    return Workload(
        f"A with {hidden}x{hidden} hidden units, batch {batch} and {actions} actions",
        WORKLOADS["A"].settings | sizes | {"steps": steps, "algo.learning_starts": batch},
    )


WORKLOADS |= {
    "small": resized_a(10_000, hidden=32, batch=32, actions=2),
    "wide": resized_a(2_000, hidden=256, batch=256, actions=11),
    "actions": resized_a(3_000, hidden=64, batch=64, actions=1_000),
}

# The study is workload A, swept over these.
STUDY: dict[str, list[Any]] = {
    "algo": ["dqn", "double_dqn", "dueling_dqn"],
    "env.n_actions": [11, 15, 25],
    "seed": list(range(10)),
}
