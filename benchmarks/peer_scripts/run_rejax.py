"""Train rejax on the JSON settings in argv[1], and write run.json in this folder."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
from gymnax.environments.spaces import Discrete
from rejax import DQN, PPO, SAC
from rejax.algos.algorithm import Algorithm
from rejax.buffers import Minibatch, ReplayBuffer

Settings = dict[str, Any]


class Env:
    """A gymnax env with the single `done` flag that rejax expects, and an optional action grid."""

    def __init__(self, s: Settings) -> None:
        self.env, self.default_params = gymnax.make(s["env.id"])
        self.reset, self.observation_space = self.env.reset, self.env.observation_space
        self.n_actions = s.get("env.n_actions")

    def action_space(self, params: Any) -> Any:
        return Discrete(self.n_actions) if self.n_actions else self.env.action_space(params)

    def step(self, key: jax.Array, state: Any, action: jax.Array, params: Any) -> tuple[Any, ...]:
        if self.n_actions:
            box = self.env.action_space(params)
            action = box.low + (box.high - box.low) * action[None] / (self.n_actions - 1)
        obs, state, reward, terminated, truncated, info = self.env.step(key, state, action, params)
        return obs, state, jnp.squeeze(reward), terminated | truncated, info


def sample_with_replacement(buffer: ReplayBuffer, num: int, rng: jax.Array) -> Minibatch:
    """Sample as the other tools do. rejax's own way draws a number for every slot of the buffer."""
    rows = jax.random.randint(rng, (num,), 0, buffer.num_entries)
    return jax.tree.map(lambda column: column[rows], buffer.data)


def common(s: Settings) -> Settings:
    return {
        "env": Env(s),
        "num_envs": s.get("env.num_envs", 1),
        "total_timesteps": s["steps"],
        "eval_freq": s["steps"],  # it trains for a whole number of these
        "skip_initial_evaluation": True,
        "gamma": s["algo.gamma"],
        "learning_rate": s["algo.lr"],
        "agent_kwargs": {"activation": s["network.activation"]},
    }


def off_policy(s: Settings) -> Settings:
    return common(s) | {
        "buffer_size": s["algo.buffer_size"],
        "fill_buffer": s["algo.learning_starts"],
        "batch_size": s["algo.batch_size"],
        "num_epochs": 1,  # updates per step
    }


def double_dqn(s: Settings) -> Algorithm:
    algo = DQN.create(
        **off_policy(s),
        ddqn=True,
        target_update_freq=s["algo.target_every"],
        polyak=0.0,  # a hard copy
        eps_start=s["algo.epsilon"],
        eps_end=s["algo.epsilon"],
    )
    # Its constructor fixes the hidden sizes at 64x64.
    return algo.replace(agent=algo.agent.clone(hidden_layer_sizes=tuple(s["network.hidden"])))


def sac(s: Settings) -> Algorithm:
    algo = SAC.create(
        **off_policy(s), hidden_layer_sizes=s["network.hidden"], polyak=1 - s["algo.tau"]
    )
    critic = algo.critic.clone(hidden_layer_sizes=tuple(s["algo.critic_hidden"]))
    return algo.replace(critic=critic)


def ppo(s: Settings) -> Algorithm:
    config = common(s)
    config["agent_kwargs"]["hidden_layer_sizes"] = s["network.hidden"]
    return PPO.create(
        **config,
        num_steps=s["algo.rollout_steps"],
        num_epochs=s["algo.epochs"],
        num_minibatches=s["env.num_envs"] * s["algo.rollout_steps"] // s["algo.batch_size"],
        gae_lambda=s["algo.gae_lambda"],
        clip_eps=s["algo.clip"],
        ent_coef=s["algo.entropy_bonus"],
        max_grad_norm=s["algo.max_grad_norm"],
    )


ALGOS = {"double_dqn": double_dqn, "sac": sac, "ppo": ppo}


def main() -> None:
    settings = json.loads(sys.argv[1])
    ReplayBuffer.sample = sample_with_replacement
    algo = ALGOS[settings["algo"]](settings).replace(eval_callback=lambda *_: ())
    key = jax.random.PRNGKey(0)
    train = jax.jit(lambda key: algo.train(key)).lower(key).compile()
    start = time.perf_counter()
    state, _ = jax.block_until_ready(train(key))
    result = {"train_seconds": time.perf_counter() - start, "steps": int(state.global_step)}
    Path("run.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
