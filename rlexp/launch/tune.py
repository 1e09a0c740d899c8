"""What `tune` was asked for. The methods, envs and ranges are all checked before a trial starts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from omegaconf import OmegaConf

from rlexp.analysis.names import UNTUNED
from rlexp.analysis.reading import OF_THE_CRITIC
from rlexp.config.arguments import key_of, tidy
from rlexp.config.compose import SEARCH_KEYS, Composer, as_dict, plain_errors
from rlexp.config.schema import RunConfig, validate
from rlexp.core.settings import PositiveCount, Settings
from rlexp.errors import UserError
from rlexp.launch import jobs as job_lists
from rlexp.launch.request import Request
from rlexp.launch.resolve import Checked
from rlexp.launch.searching import Searcher
from rlexp.launch.spaces import Spaces, Variations, is_a_range, preset_values
from rlexp.launch.sweep import SweepLauncher, settled
from rlexp.launch.sweep_settings import unswept
from rlexp.search.race import planned_runs
from rlexp.search.record import FIRST_SEED, RECORD, Method, Search, TuneSettings

_FRESH_SEEDS = "seed=range(10)"
_MOST_RUNS = 100_000

Cells = dict[str, dict[str, tuple[job_lists.Job, Checked]]]  # by method, then by env


class _Budget(Settings):
    trials: PositiveCount = 60
    tune: TuneSettings = TuneSettings()


class SearchLauncher(SweepLauncher):
    """The sweep that was typed is the final comparison. A search for its settings comes first."""

    record = RECORD

    def __init__(
        self, overrides: Sequence[str], typed: Sequence[str], config_dirs: Sequence[Path]
    ) -> None:
        overrides, composer = tidy(overrides), Composer(config_dirs)
        _refuse_slips(overrides)
        ranges = [override for override in overrides if is_a_range(override)]
        others = [override for override in overrides if override not in ranges]
        request, settings = settled(_seeded(others, composer, typed))
        hydra = request.hydra.hydra
        if hydra.sweeper.max_batch_size or str(hydra.sweep._get_node("subdir")) != ".":
            raise UserError("A search has no use for hydra.sweep.subdir or max_batch_size.")
        with plain_errors():
            values = as_dict(OmegaConf.masked_copy(request.hydra, list(SEARCH_KEYS)), resolve=True)
        self.spaces = Spaces(composer, values.pop("search"), ranges)
        self.budget = validate(_Budget, values)
        if "metrics" not in settings.report.model_fields_set:  # winners' biases differ in γ
            report = settings.report.model_copy(update={"metrics": ["return", "auc"]})
            settings = settings.model_copy(update={"report": report})
        super().__init__(request, settings)

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        jobs = self._expanded(job_overrides)
        checked = self._checked(jobs)
        cells = _cells(jobs, checked)
        search = self._planned(cells, [job_config.config for _, job_config in checked])
        for method in search.methods:
            models = search.models(self.folder, method)
            for model, (job, job_config) in zip(models, cells[method.name].values(), strict=True):
                self._write_job(model, self._without_bias(job, job_config), 0, job)
        search.write(self.folder)
        searcher = Searcher(self.folder, search, self.resolver, self.request.hooks)
        self.results = searcher.run(self.cluster, self.settings.workers)
        return [JobReturn(job, status=JobStatus.COMPLETED) for job in jobs]

    def _without_bias(self, job: job_lists.Job, checked: Checked) -> Checked:
        """Unless it is asked for. With γ near 1, measuring it can take longer than the training."""
        asked = self.request.composer.compose(job).values.get("eval", {})
        if "bias_episodes" in asked or set(self.settings.report.metrics) & set(OF_THE_CRITIC):
            return checked
        lean = checked.config.eval.model_copy(update={"bias_episodes": 0})
        return replace(checked, config=checked.config.model_copy(update={"eval": lean}))

    def _planned(self, cells: Cells, configs: list[RunConfig]) -> Search:
        tune, seeds = self.budget.tune, list(dict.fromkeys(config.seed for config in configs))
        if max(seeds) + (self.settings.max_seeds or 0) >= FIRST_SEED:
            raise UserError(f"Trials run on the seeds from {FIRST_SEED:,}. Choose lower ones.")
        presets = len(cells) == 1 if tune.presets is None else tune.presets
        tune = tune.model_copy(update={"presets": presets, "metrics": _metrics(tune, configs)})
        labels = [UNTUNED + (config.label or config.algo.name) for config in configs] * presets
        untuned = [c.model_copy(update={"label": n}) for c, n in zip(configs, labels, strict=False)]
        self._check_questions(configs + untuned)
        search = Search(
            trials=self.budget.trials,
            tune=tune,
            envs=list(next(iter(cells.values()))),
            methods=self._methods(cells),
            fresh_seeds=seeds,
            sweep=self._description(),
        )
        if planned_runs(search) > _MOST_RUNS:
            raise UserError(f"This search has more than {_MOST_RUNS:,} runs. Give it fewer trials.")
        return search

    def _methods(self, cells: Cells) -> list[Method]:
        methods, stems = [], set[str]()
        for name, by_env in cells.items():
            envs = [Variations(c.config.as_dict(), self.resolver) for _, c in by_env.values()]
            job, _ = next(iter(by_env.values()))
            composed = self.request.composer.compose(job)
            with self.request.hooks.variables(composed.values, 0, job):
                space = self.spaces.of(name, composed, envs)
                preset = preset_values(space, envs)
            for key, other in product(space, composed.followed):
                if key == other or (
                    other.startswith(".") and key.endswith(f".{other.lstrip('.')}")
                ):
                    raise UserError(f"{key} is searched, so no other key can follow ${{{other}}}.")
            stems.add((stem := job_lists.folder_name([name.lstrip(".")], stems)).casefold())
            methods.append(Method(name=name, stem=stem, space=space, preset=preset))
        self.spaces.check_all_used({method.name: method.space for method in methods})
        return methods


def _refuse_slips(overrides: list[str]) -> None:
    for override in (override for override in overrides if not is_a_range(override)):
        key, _, value = override.partition("=")
        if re.match(r"(log|uniform|interval|tag)\(", value):
            raise UserError(f'A range goes under search. Did you mean "search.{override}"?')
        if key != "trials" and re.fullmatch(r"(tune\.)?(n_|num_)?trials?", key):
            raise UserError(f"There is no setting {key}. Did you mean trials?")


def _seeded(overrides: list[str], composer: Composer, typed: Sequence[str]) -> Request:
    """Several seeds are for the final comparison. One is the seed of the search itself."""
    overrides = unswept(overrides, composer)
    for seed in [o for o in overrides if key_of(o) == "seed" and o != "seed=auto"]:
        if not composer.parse(seed).is_sweep_override():
            if "tune.seed" in map(key_of, overrides):
                raise UserError('The final comparison needs several seeds: "seed=range(10)".')
            overrides[overrides.index(seed)] = f"tune.{seed}"
    request = Request(overrides, composer, typed)
    in_files = "seed" in (request.hydra.hydra.sweeper.get("params") or {})
    if "seed" in map(key_of, overrides) or in_files or request.hydra.get("seed") == "auto":
        return request
    request.overrides.append(_FRESH_SEEDS)
    return request


def _cells(jobs: list[job_lists.Job], checked: list[tuple[list[str], Checked]]) -> Cells:
    cells: Cells = {}
    for job, (varying, job_config) in zip(jobs, checked, strict=True):
        config = job_config.config
        of_env = [o for o in varying if key_of(o).partition(".")[0] == "env"]
        name = ",".join(re.sub(r"^env(\.id)?=|__main__:|'", "", o) for o in of_env)
        by_env = cells.setdefault(config.label or config.algo.name, {})
        other, first = by_env.setdefault(name or config.env.id, (job, job_config))
        if first.config.model_copy(update={"seed": config.seed}) != config:
            keys = [key_of(o) for o in job if o not in other and key_of(o) != "seed"]
            if not keys:
                raise UserError("In a search, no key can follow ${seed}.")
            raise UserError(
                f"{keys[0]} has several values, but a search lists only methods and envs. To "
                f"search among them, write search.{keys[0]}=...; to tune each as a method, give "
                "each a label in an experiment's cases."
            )
    envs = list(dict.fromkeys(env for by_env in cells.values() for env in by_env))
    for method, by_env in cells.items():
        for env in (env for env in envs if env not in by_env):
            raise UserError(f"A fair search runs every method on every env: {method} lacks {env}.")
    return {method: {env: by_env[env] for env in envs} for method, by_env in cells.items()}


def _metrics(tune: TuneSettings, configs: list[RunConfig]) -> list[Any]:
    """A held-out env is there to be judged on, and AUC comes from the training env."""
    is_evaluated = all(config.eval.episodes for config in configs)
    if "return" in tune.metrics and not is_evaluated:
        raise UserError("tune.metrics=return needs an evaluation. Set eval.episodes above 0.")
    if tune.metrics or not is_evaluated:
        return list(dict.fromkeys(tune.metrics)) or ["auc"]
    is_held_out = any(config.eval.env for config in configs)
    return ["return"] if is_held_out else ["return", "auc"]
