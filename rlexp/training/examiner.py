"""A run's evaluations: how large each may be, and which env it is played on."""

import math

from rlexp.algos.base.agent import Agent
from rlexp.config.other_env import is_same_world
from rlexp.config.schema import RunConfig
from rlexp.core.randomness import derive_seed, globals_restored, seed_globals
from rlexp.core.state import Snapshot
from rlexp.envs.batch import Envs
from rlexp.envs.build import make_envs
from rlexp.envs.gym_envs import GymEnvs
from rlexp.errors import RunFailed
from rlexp.training.evaluator import Evaluation, Evaluator
from rlexp.training.progress import Progress
from rlexp.training.stopping import Stop


class Examiner:
    def __init__(self, config: RunConfig, agent: Agent, training_envs: Envs, stop: Stop) -> None:
        self.config, self.agent, self.training_envs, self.stop = config, agent, training_envs, stop
        self.evaluators: dict[bool, Evaluator] = {}  # by whether it plays a twin
        self.env_state = Snapshot({}, {})  # that of the training env, at the last evaluation

    def evaluate(self, progress: Progress, final: bool) -> Evaluation:
        """The final one is whole, and on Gymnasium's own env."""
        config, settings = self.config, self.config.eval
        episodes = settings.episodes if final else self._affordable_episodes(progress)
        bias_episodes = math.ceil(settings.bias_episodes * episodes / settings.episodes)
        # On a held-out env, every policy plays the same episodes, which makes a fair choice.
        seed = derive_seed(config.seed, "evaluation", 0 if settings.env else progress.step)
        with globals_restored():  # a user's env or network may draw from them
            evaluator = self._evaluator(on_twin=config.env.twin and not (final or settings.env))
            is_held_out = not is_same_world(config.env, config.eval_env)
            if is_held_out:
                seed_globals(config.seed)
                evaluator.envs.renew()
            seed_globals(seed)
            try:
                if not config.env.one_copy:
                    self.env_state = self.training_envs.kept()
                if not (config.env.one_copy or is_held_out):
                    evaluator.envs.take_after(self.env_state)
                result = evaluator.evaluate(seed, episodes, bias_episodes)
            except RunFailed as error:
                raise RunFailed(f"In the evaluation at step {progress.step:,}, {error}.") from None
        progress.evaluation_steps += result.steps
        progress.evaluation_episodes.append(episodes)
        progress.bias_missing = result.bias_missing
        return result

    def _affordable_episodes(self, progress: Progress) -> int:
        """At least one. Judged by counting steps, not by the clock, so that runs repeat."""
        settings = self.config.eval
        if settings.max_share is None:
            return settings.episodes
        # Next to a twin's nearly free step, most of a training step's cost is the learning.
        cost = 1 + self.agent.reuse / 2 if self.training_envs.capturable else 1
        allowance = settings.max_share * progress.step * cost - progress.evaluation_steps
        if played := sum(progress.evaluation_episodes):
            steps_each = progress.evaluation_steps / played
        else:  # a guess, with as much again for measuring the bias
            steps_each = 2 * progress.step / max(progress.episodes, 1)
        return int(min(max(allowance // steps_each, 1), settings.episodes))

    def _evaluator(self, on_twin: bool) -> Evaluator:
        if on_twin not in self.evaluators:
            env, settings = self.config.eval_env, self.config.eval
            seed_globals(self.config.seed)  # so that it is built as the first training env was
            envs: Envs
            if env.one_copy and isinstance(self.training_envs, GymEnvs):
                envs = GymEnvs(env, 1, 0, self.training_envs.members)
            else:
                envs = make_envs(env.model_copy(update={"twin": on_twin}), 1, 0)
            past_limit = envs.is_stock if settings.past_limit is None else settings.past_limit
            self.evaluators[on_twin] = Evaluator(
                self.agent, envs, settings.max_steps, self.stop, past_limit
            )
        return self.evaluators[on_twin]

    def close(self) -> None:
        if not self.config.env.one_copy:
            for evaluator in self.evaluators.values():
                evaluator.envs.close()
