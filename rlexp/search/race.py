"""Which trials get more seeds, and which one wins: successive halving, with seeds as the resource.

Every trial runs on the first stage's seeds, and the best third of a stage go on to the next. The
preset goes through them all, so a winner has beaten it on every seed's average.
"""

from collections.abc import Sequence

import numpy as np

from rlexp.search.record import Method, Search, Trial

_ONE_IN = 3


def scores(method: Method, first: int | None = None) -> dict[int, float]:
    """By trial: the mean over its seeds, or over its `first` few. A trial that failed has none.

    Envs differ in scale. With several, a run counts as the share of that env's runs that it beats.
    """
    scored = [trial for trial in method.trials if trial.scores and not trial.error]
    tables = [np.array(trial.scores[:first]) for trial in scored]
    if tables and tables[0].shape[1] > 1:
        everything = np.concatenate(tables)
        signs = (np.sign(table[:, None] - everything) for table in tables)
        tables = [(sign.mean(axis=1) + 1) / 2 for sign in signs]
    return {t.number: float(table.mean()) for t, table in zip(scored, tables, strict=True)}


def ranking(method: Method) -> list[Trial]:
    """The trials with a score, best first. Only those on equal seeds are set against each other."""
    score = scores(method)
    scored = [trial for trial in method.trials if trial.number in score]
    return sorted(scored, key=lambda t: (-len(t.scores), -score[t.number], t.number))


def _places(before: int) -> int:
    """For those that follow the preset."""
    return min(before, max(before // _ONE_IN, 1))


def promote(method: Method, stages: Sequence[int], to_the_last: bool) -> None:
    """Fills the places that are free. Those of the last stage are kept until all have had a go."""
    ranked, places = ranking(method), max(len(method.trials) - 1, 0)
    for stage in range(1, len(stages) - (not to_the_last)):
        places = _places(places)
        taken = sum(trial.seeds >= stages[stage] for trial in method.trials[1:])
        ready = [trial for trial in ranked if trial.seeds == len(trial.scores) == stages[stage - 1]]
        preset, others = [t for t in ready if not t.number], [t for t in ready if t.number]
        for trial in preset + others[: places - taken]:
            trial.seeds = stages[stage]


def planned_runs(search: Search) -> int:
    """Of all trials. Each method gets the same, unless its trials fail."""
    runs, places, seeds_before = 0, search.trials - 1, 0
    for seeds in search.tune.seeds:
        runs += (places + 1) * (seeds - seeds_before)
        places, seeds_before = _places(places), seeds
    return runs * len(search.methods) * len(search.envs)


def spent_runs(search: Search) -> int:
    """With those that a failure made needless."""
    trials = [trial for method in search.methods for trial in method.trials]
    return sum(t.seeds if t.error else len(t.scores) for t in trials) * len(search.envs)
