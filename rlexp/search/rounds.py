"""Plans a search's next round, with Optuna.

A round is planned from the scores of the earlier ones and from nothing else. So neither the number
of workers, nor the order in which runs end, nor a kill can change what is tried.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rlexp.core.randomness import derive_seed
from rlexp.search import race
from rlexp.search.ranges import Range
from rlexp.search.record import Method, Search, Trial

with warnings.catch_warnings(action="ignore"):  # in a notebook it asks for widgets, unused here
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

_FEWEST_FOR_IMPORTANCE = 20  # trials
_GOOD_SHARE = 0.25


def plan_round(search: Search) -> bool:
    """Adds trials, and grants seeds to the best so far. False once there is nothing left to run."""
    stages = search.tune.seeds
    for method in search.methods:
        race.promote(method, stages, to_the_last=False)
        _add_trials(search, method)
        if not any(trial.is_waiting for trial in method.trials):
            race.promote(method, stages, to_the_last=True)
    return any(trial.is_waiting for method in search.methods for trial in method.trials)


def _add_trials(search: Search, method: Method) -> None:
    tune, count = search.tune, min(len(method.trials) + search.tune.round, search.trials)
    seed = derive_seed(tune.seed, "search", len(method.trials)) % 2**32  # alike for all methods
    with _quietly():
        sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
        if tune.sampler == "tpe":
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=9, multivariate=True)
        study = _study(method, sampler, _distributions(method))
        for number in range(len(method.trials), count):
            values = _proposal(study, method) if number else {}
            method.trials.append(Trial(number=number, values=values, seeds=tune.seeds[0]))


def _proposal(study: optuna.Study, method: Method) -> dict[str, Any]:
    places = study.ask(_distributions(method)).params
    return {key: values.value_at(places[key]) for key, values in method.space.items()}


def importance(method: Method) -> dict[str, float]:
    """Each setting's share in what sets the good trials apart, by PED-ANOVA."""
    lists = {key: _among(values) for key, values in method.space.items() if values.kind == "choice"}
    with _quietly():
        study = _study(method, optuna.samplers.RandomSampler(0), _distributions(method) | lists)
        if len(study.trials) < _FEWEST_FOR_IMPORTANCE or len({*race.scores(method).values()}) < 2:
            return {}
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_GOOD_SHARE)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {key: float(share) for key, share in shares.items()}


def _study(
    method: Method, sampler: optuna.samplers.BaseSampler, distributions: dict[str, BaseDistribution]
) -> optuna.Study:
    """Optuna is told each trial's rank, which is all that TPE uses. Failures come last."""
    study = optuna.create_study(direction="minimize", sampler=sampler)
    ranks = {trial.number: rank for rank, trial in enumerate(race.ranking(method))}
    for trial in method.trials:
        values = trial.values or method.preset
        places = {key: method.space[key].place_of(value) for key, value in values.items()}
        if all(_holds(distributions[key], places.get(key)) for key in method.space):
            rank = ranks.get(trial.number, len(ranks))
            study.add_trial(
                optuna.trial.create_trial(params=places, distributions=distributions, value=rank)
            )
    return study


def _distributions(method: Method) -> dict[str, BaseDistribution]:
    """Over places from 0 to 1, so that neighbours in a list of numbers count as alike."""
    return {
        key: FloatDistribution(0, 1) if values.is_ordered else _among(values)
        for key, values in method.space.items()
    }


def _among(values: Range) -> BaseDistribution:
    return CategoricalDistribution([values.place_of(value) for value in values.values])


def _holds(distribution: BaseDistribution, place: float | None) -> bool:
    """The preset may lie off a list, or differ from env to env."""
    return place is not None and place in getattr(distribution, "choices", [place])


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
