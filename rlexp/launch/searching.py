"""Takes a search's folder from wherever it stands to its end: the trials, then the fresh seeds.

Its runs copy the config of a model, which is written for each method and env when it starts.
"""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import yaml

from rlexp.analysis.names import UNTUNED
from rlexp.config.arguments import as_override, key_of
from rlexp.errors import RunFailed, UserError
from rlexp.launch.cluster import Cluster
from rlexp.launch.hooks import Hooks, Info
from rlexp.launch.jobs import folder_name
from rlexp.launch.pool import Pool, Results, Work
from rlexp.launch.progress import Bar
from rlexp.launch.resolve import Checked, Resolver
from rlexp.launch.seeds import Launch, run_rounds
from rlexp.launch.spaces import Variations
from rlexp.runs.disk import scratch_work, write_atomically
from rlexp.runs.folder import RunFolder, write_json
from rlexp.search import race, rounds
from rlexp.search.record import Method, Search, Trial

_NEVER = 2**61
_WHY_MISSING = {
    "return": "Its final return is NaN or infinite.",
    "auc": "No episode ended, so it has no AUC. Give it more steps, or set tune.metrics=return.",
}


class _Job(NamedTuple):
    trial: Trial
    row: int  # of the trial's scores: which of its seeds this is
    folder: RunFolder
    info: Info  # as the round found it


class Searcher:
    def __init__(self, folder: Path, search: Search, resolver: Resolver, hooks: Hooks) -> None:
        self.folder, self.search, self.resolver, self.hooks = folder, search, resolver, hooks
        self.models = {method.name: search.models(folder, method) for method in search.methods}
        self.variations = {
            model: Variations(model.config(), resolver)
            for models in self.models.values()
            for model in models
        }

    def check_models(self) -> None:
        """Or a module that can't be imported from here, say, would count against the trials."""
        for model in self.variations:
            self._config(model, {})

    def run(self, cluster: Cluster | None, workers: int | None) -> Results:
        """Returns the final comparison's runs."""
        with RunFolder(self.folder).lock(patience=5), Pool(workers, self.hooks) as pool:
            with ExitStack() as shown:
                launch: Launch = cluster.run if cluster else pool.run
                if not cluster:
                    bar = shown.enter_context(Bar(f"{self.search.trials} trials a method"))
                    launch = partial(pool.run, show=partial(self._show, bar))
                self._search(launch)
            self._write_winners()
            launch = cluster.run if cluster else pool.run
            return run_rounds(self.folder, self._final_comparison(), launch, not cluster)

    def _show(self, bar: Bar, done: float, results: Results) -> None:
        trials = [trial for method in self.search.methods for trial in method.trials]
        done += race.spent_runs(self.search)
        note = f"{int(done)} runs, {sum(bool(trial.error) for trial in trials)} trials failed"
        bar.move_to(max(done / race.planned_runs(self.search), bar.n), note)

    def _search(self, launch: Launch) -> None:
        search = self.search
        search.error = ""
        is_planned = any(t.is_waiting for method in search.methods for t in method.trials)
        while is_planned or rounds.plan_round(search):
            search.write(self.folder)
            try:
                self._run_round(launch)
            except RunFailed as error:  # the round stays unrecorded, so a resume runs it again
                saved = Search.read(self.folder)
                saved.error = str(error).splitlines()[-1]
                saved.write(self.folder)
                raise
            is_planned = False
        for method in search.methods:
            method.importance = rounds.importance(method)
        search.has_ended = True
        search.write(self.folder)

    def _run_round(self, launch: Launch) -> None:
        work: Work = {}
        with scratch_work():
            jobs = [job for method in self.search.methods for job in self._jobs(method, work)]
        infos = {job.folder: job.info for job in jobs}
        left = [run for run, info in infos.items() if info["status"] != "finished"]
        for _ in range(2):  # a run that was killed may have been just unlucky
            infos |= launch({run: work[run] for run in left}) if left else {}
            left = [run for run in left if not _has_ended_by_itself(infos[run])]
        if any(infos[run]["status"] != "failed" for run in left):
            raise KeyboardInterrupt
        for job in jobs:
            self._record(job, infos[job.folder])
        for method in self.search.methods:
            _require_a_survivor(method, [infos[j.folder] for j in jobs if j.trial in method.trials])

    def _jobs(self, method: Method, work: Work) -> Iterator[_Job]:
        """Makes the folders of the runs that its trials are waiting for."""
        for trial in (trial for trial in method.trials if trial.is_waiting):
            try:
                configs = [self._for_a_trial(model, trial) for model in self.models[method.name]]
            except UserError as error:  # its values don't go together
                trial.error = str(error)
                continue
            for row in trial.rows_awaited:
                for env, model in enumerate(self.models[method.name]):
                    seed = self.search.tune.seed_number(row)
                    run = self.search.run_of(model, trial, row)
                    if (info := _status_of(run))["status"] == "running":
                        raise UserError(f"Another process is writing to {run.path}.")
                    work[run] = self._copy(model, run, configs[env], trial, seed, is_trial=True)
                    yield _Job(trial, row, run, info)

    def _config(self, model: RunFolder, values: dict[str, Any]) -> Checked:
        with self.hooks.variables(self.variations[model].config, 0, model.job()["overrides"]):
            return self.variations[model].checked(values)

    def _for_a_trial(self, model: RunFolder, trial: Trial) -> Checked:
        """It measures what it is scored on, once, and nothing else."""
        lean = {"eval.every": _NEVER, "eval.max_share": None, "eval.bias_episodes": 0}
        lean |= {} if "return" in self.search.tune.metrics else {"eval.episodes": 0}
        return self._config(model, trial.values | lean | {"tensorboard": False})

    def _copy(
        self,
        model: RunFolder,
        run: RunFolder,
        checked: Checked,
        trial: Trial,
        seed: int,
        **more: Any,
    ) -> Checked:
        config, job = checked.config.model_copy(update={"seed": seed}), model.job()
        if run.info()["status"] != "finished":
            shutil.rmtree(run.path, ignore_errors=True)  # what a kill left of it
            own = trial.values | {"seed": seed}
            overrides = [o for o in job["overrides"] if key_of(o) not in own]
            overrides += [as_override(key, value) for key, value in own.items()]
            run.path.mkdir(exist_ok=True)
            run.update_job(**job | more)
            run.write_config(config.as_dict())
            self.hooks.enrol(run, trial.number, overrides)
        return Checked(config, checked.bytes)

    def _record(self, job: _Job, info: Info) -> None:
        search, trial = self.search, job.trial
        search.train_seconds += info.get("train_seconds", 0)
        for module, version in info.get("code", {}).items():
            search.code[module] = list(dict.fromkeys([*search.code.get(module, []), version]))
        if trial.error:
            return
        try:
            score = _score(info, search.tune.metrics)
        except RunFailed as error:
            trial.error, trial.scores = str(error), trial.scores[: job.row]
            return
        trial.scores += [[]] * (len(trial.scores) == job.row)
        trial.scores[job.row].append(score)

    def _write_winners(self) -> None:
        (best := self.folder / "best").mkdir(exist_ok=True)
        for method in self.search.methods:
            winner, taken = race.ranking(method)[0], set[str]()
            for env, model in zip(self.search.envs, self.models[method.name], strict=True):
                config = self._config(model, winner.values).config.as_dict()
                text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode()
                if not taken:
                    write_atomically(best / f"{method.stem}.yaml", text)
                taken.add((name := folder_name([env], taken)).casefold())
                if len(self.search.envs) > 1:
                    write_atomically(best / f"{method.stem}.{name}.yaml", text)
                if (model.path / "job.json").exists():  # `train --config` checks its variables
                    shutil.copyfile(model.path / "job.json", best / "job.json")

    def _final_comparison(self) -> Work:
        """An ordinary sweep, in the search's own folder."""
        search, work, names = self.search, {}, dict[str, str]()
        for method, label, trial in self._finalists():
            for env, model in zip(search.envs, self.models[method.name], strict=True):
                checked = self._config(model, trial.values | ({"label": label} if label else {}))
                for seed in search.fresh_seeds:
                    parts = [f"algo={label or method.name}", f"env={env}", f"seed={seed}"]
                    name = folder_name(parts if search.envs[1:] else parts[::2], names)
                    run = RunFolder(self.folder / name)
                    work[run] = self._copy(model, run, checked, trial, seed)
                    names[name.casefold()] = name
        write_json(self.folder / "sweep.json", search.sweep | {"runs": list(names.values())})
        return work

    def _finalists(self) -> Iterator[tuple[Method, str, Trial]]:
        """The first is the baseline. A preset that has won isn't set against itself."""
        for method in self.search.methods:
            winner = race.ranking(method)[0]
            if self.search.tune.presets and winner.number:
                yield method, UNTUNED + method.name, method.trials[0]
            yield method, "", winner


def _has_ended_by_itself(info: Info) -> bool:
    return info["status"] == "finished" or bool(info.get("recurs") or info.get("traceback"))


def _status_of(run: RunFolder) -> Info:
    try:
        return run.info()
    except UserError:  # a power cut has damaged it, so it runs again
        shutil.rmtree(run.path)
        return run.info()


def _score(info: Info, metrics: list[Any]) -> float:
    if info["status"] != "finished":
        raise RunFailed(info["error"])
    measured = {"return": info["final"].get("return_mean"), "auc": info["final"].get("auc")}
    for metric in (metric for metric in metrics if measured[metric] is None):
        raise RunFailed(_WHY_MISSING[metric])
    return fmean(measured[metric] for metric in metrics)


def _require_a_survivor(method: Method, infos: list[Info]) -> None:
    if all(trial.error for trial in method.trials):
        cause, count = Counter(trial.error for trial in method.trials).most_common(1)[0]
        traceback = next((i.get("traceback") for i in infos if i.get("error") == cause), None)
        raise RunFailed(
            f"{traceback or ''}Every trial of {method.name} failed, so the search has stopped. "
            f"The cause in {count} of {len(method.trials)}: {cause}"
        )
