"""What `rlexp resume` does with a sweep or a search. It checks all before it writes anything."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from hydra.core.utils import env_override

from rlexp.config.arguments import is_for_hydra, key_of
from rlexp.config.compose import SEARCH_KEYS, Composer, merge
from rlexp.core.plugins import require_trust
from rlexp.errors import UserError
from rlexp.launch import seeds
from rlexp.launch.cluster import Cluster
from rlexp.launch.jobs import MAX_JOBS
from rlexp.launch.pool import Results, run_jobs
from rlexp.launch.request import Request
from rlexp.launch.resolve import Resolver
from rlexp.launch.resuming import prepare_resume
from rlexp.launch.searching import Searcher
from rlexp.launch.sweep_settings import MAX_SEEDS, is_of_the_sweep, sweep_settings, unswept
from rlexp.runs.cells import classes_from_cells
from rlexp.runs.folder import RunFolder, find_runs
from rlexp.runs.source import changed_modules, sources_of
from rlexp.search.record import Search, is_mid_search

_OF_HYDRA = ("hydra/launcher", "hydra.launcher.", "hydra.searchpath", "hydra.job.env_set")
_MOVES_THE_GOAL = ("steps", "episodes", "report.metrics", "report.margin", "report.baseline")


def resume_all(
    folder: Path, overrides: Sequence[str], imports: Sequence[str]
) -> Callable[[], Results]:
    """Returns the call that runs what is left of a sweep or a search."""
    if is_mid_search(folder):
        return _resume_search(folder, overrides, imports)
    return _resume_sweep(folder, find_runs(folder), overrides, imports)


def _resume_sweep(
    folder: Path, runs: Sequence[RunFolder], overrides: Sequence[str], imports: Sequence[str]
) -> Callable[[], Results]:
    """Prepares what is left and what is added, and returns the call that runs it."""
    composer = Composer()
    for key in (key for key in map(key_of, overrides) if key.partition(".")[0] in SEARCH_KEYS):
        raise UserError(
            f"A resume can't change {key}: no search may go on once it has seen the fresh seeds. "
            "Start another with `rlexp tune`."
        )
    overrides = unswept(overrides, composer)
    where = [o for o in overrides if key_of(o) == "workers" or is_for_hydra(o)]
    own = [o for o in overrides if o not in where and (is_of_the_sweep(o) or key_of(o) == "seed")]
    request = _request(where, composer)
    launch, here = _launcher(request, folder), request.runs_here
    for run in runs:
        run.require_variables(request.hooks.variables_of(run))
    if any(key_of(o) in ("seed", "max_seeds") for o in own):
        _require_the_same_cells(runs)
    change = _checked_change(seeds.SweepFolder(folder), own, composer) if own else list
    seen = any(run.info()["status"] == "finished" for run in runs)
    of_runs = [o for o in overrides if o not in (*where, *own)]
    with env_override(request.hooks.variables_of(runs[0])):
        work = prepare_resume(runs, of_runs, imports, here)
        work |= prepare_resume(change(), [], imports, here)
    if seen and (changes := [o for o in overrides if key_of(o).startswith(_MOVES_THE_GOAL)]):
        seeds.note_changes(folder, changes)
    return partial(seeds.run_rounds, folder, work, launch, here)


def _resume_search(
    folder: Path, overrides: Sequence[str], imports: Sequence[str]
) -> Callable[[], Results]:
    for key in (key_of(o) for o in overrides if not is_for_hydra(o) and key_of(o) != "workers"):
        raise UserError(
            f"A resume can't change {key} in the middle of a search, where all trials must be "
            "judged alike. It can change workers and hydra/launcher."
        )
    request = _request(overrides, Composer())
    resolver = Resolver(threads_for_images=1, runs_here=request.runs_here)
    searcher = Searcher(folder, Search.read(folder), resolver, request.hooks)
    require_trust([model.config() for model in searcher.variations], imports)
    for model in searcher.variations:
        model.require_variables(request.hooks.variables_of(model))
    searcher.check_models()
    return partial(searcher.run, Cluster.chosen(request, folder), _workers(request))


def _require_the_same_cells(runs: Sequence[RunFolder]) -> None:
    """In a notebook it is easy to run a cell again, and the old version is then gone."""
    for run in runs:
        if cells := classes_from_cells(config := run.config()):
            ran, now = run.info().get("code", {}), sources_of(config)
            for name in (name for name in changed_modules(ran, now) if name in cells.keys() & ran):
                raise UserError(
                    f"{name} has changed since this sweep ran, so more seeds couldn't join the "
                    f"others. Start a new sweep, or define it as it was: see {run.path / 'source'}."
                )


def _request(overrides: Sequence[str], composer: Composer) -> Request:
    for key in map(key_of, filter(is_for_hydra, overrides)):
        if not key.startswith(_OF_HYDRA):
            raise UserError(f"{key} has no effect on a resume. It can change hydra/launcher.")
    return Request(overrides, composer)


def _launcher(request: Request, folder: Path) -> seeds.Launch:
    if cluster := Cluster.chosen(request, folder):
        return cluster.run
    return partial(run_jobs, workers=_workers(request), hooks=request.hooks)


def _workers(request: Request) -> int | None:
    typed = request.composer.typed([o for o in request.overrides if not is_for_hydra(o)])
    return sweep_settings(typed).workers


def _checked_change(
    sweep: seeds.SweepFolder, overrides: Sequence[str], composer: Composer
) -> Callable[[], list[RunFolder]]:
    """The call that changes the sweep's seeds or its report, and returns any new runs."""
    typed = composer.typed([o for o in overrides if key_of(o) != "seed"])
    for key in typed.keys() - {"max_seeds", "report"}:
        raise UserError(f"A resume can't change {key}.")
    settings = sweep_settings(merge({"report": sweep.description.get("report") or {}}, typed))
    seed = next((o for o in overrides if key_of(o) == "seed"), None)
    listed = _listed_seeds(seed, composer) if seed not in (None, "seed=auto") else []
    if listed and settings.max_seeds:
        raise UserError("max_seeds has no effect beside a list of seeds. It is for seed=auto.")
    max_seeds = settings.max_seeds
    if seed == "seed=auto":
        max_seeds = max_seeds or sweep.description.get("max_seeds") or MAX_SEEDS
    if max_seeds and max_seeds < (most := max(map(len, sweep.groups))):
        raise UserError(f"This sweep has {most} seeds already. Give a larger max_seeds.")
    sweep.require_room(max_seeds or len(listed))

    def change() -> list[RunFolder]:
        sweep.update(report=settings.report.model_dump())
        if max_seeds:
            seeds.continue_automatically(sweep, max_seeds)
        return seeds.extend(sweep, listed)

    return change


def _listed_seeds(override: str, composer: Composer) -> list[int]:
    parsed = composer.parse(override)
    values = [parsed.value()]
    if parsed.is_sweep_override() and parsed.is_discrete_sweep():
        values = list(itertools.islice(parsed.sweep_iterator(), MAX_JOBS + 1))
    whole = [value for value in values if type(value) is int and 0 <= value < 2**62]
    if not values or whole != values:
        raise UserError(f'{override} won\'t do. Write "seed=range(20)", seed=7,8 or seed=auto.')
    return list(dict.fromkeys(whole))
