"""The search's decisions, on scores that are made up."""

import math

import numpy as np
import pytest

from rlexp.search import race, rounds
from rlexp.search.ranges import Range
from rlexp.search.record import Method, Search, Trial, TuneSettings

SPACE = {
    "lr": Range.between_ends("log(1e-5,1)"),
    "idle": Range.between_ends("uniform(0,1)"),
    "n": Range.among([1, 2, 4, 8]),
    "loss": Range.among(["huber", "squared"]),
}
PRESET = {"lr": 0.5, "idle": 0.5, "n": 1, "loss": "huber"}


def hill(values, seed):
    noise = np.random.default_rng([seed, int(values["idle"] * 1e6)]).normal(0, 0.1)
    return [-abs(math.log10(values["lr"] / 1e-3)) - 0.2 * abs(math.log2(values["n"] / 4)) + noise]


def searched(score=hill, trials=40, names=("a",), envs=("env",), **tune):
    methods = [Method(name=name, stem=name, space=SPACE, preset=PRESET) for name in names]
    search = Search(
        trials=trials,
        tune=TuneSettings(**tune),
        envs=envs,
        methods=methods,
        fresh_seeds=[],
        sweep={},
    )
    while rounds.plan_round(search):
        for trial in (trial for method in search.methods for trial in method.trials):
            for row in trial.rows_awaited:
                if scores := score(trial.values or PRESET, row):
                    trial.scores.append(scores)
                else:
                    trial.error = "it diverged"
    return search


def test_tpe_climbs_the_hill_and_knows_what_mattered():
    (method,) = searched(sampler="tpe").methods
    assert 4e-4 < race.ranking(method)[0].values["lr"] < 2.5e-3
    first, last = (np.mean([t.scores[0] for t in method.trials[i : i + 10]]) for i in (0, 30))
    assert last > first + 0.5
    importance = rounds.importance(method)
    assert max(importance, key=importance.get) == "lr" and importance["idle"] < 0.2


@pytest.mark.parametrize("trials, seeds", [(1, [1, 3]), (2, [1, 3, 8]), (23, [1, 3, 8]), (9, [2])])
def test_every_method_spends_the_planned_budget(trials, seeds):
    search = searched(trials=trials, names="ab", seeds=seeds, sampler="random")
    spent = [sum(len(trial.scores) for trial in method.trials) for method in search.methods]
    assert spent == [race.planned_runs(search) / 2] * 2
    for method in search.methods:
        assert len(method.trials) == trials and method.trials[0].values == {}
        assert len(method.trials[0].scores) == seeds[-1]  # poor as this preset is


def test_weak_trials_are_dropped_and_one_lucky_seed_wins_nothing():
    def lucky_at_first(values, seed):
        return [100 - 200 * bool(seed)] if values["n"] == 8 else hill(values, seed)

    (method,) = searched(lucky_at_first, sampler="random").methods
    assert sorted(len(trial.scores) for trial in method.trials) == [1] * 26 + [3] * 9 + [8] * 5
    assert race.ranking(method)[0].values["n"] != 8


def test_a_trial_that_fails_on_any_seed_cannot_win():
    (method,) = searched(lambda v, seed: hill(v, seed) * (v["n"] != 4 or seed < 2)).methods
    assert any(trial.error for trial in method.trials)
    winner = race.ranking(method)[0]
    assert winner.values["n"] != 4 and len(winner.scores) == 8


def test_an_env_with_large_rewards_counts_no_more_than_another():
    rows = [[3000, 0.1, 0.1], [2000, 0.3, 0.3], [1000, 0.2, 0.2]]
    trials = [Trial(number=n, values={}, seeds=1, scores=[row]) for n, row in enumerate(rows)]
    method = Method(name="a", stem="a", space={}, preset={}, trials=trials)
    assert race.ranking(method)[0].number == 1


def test_the_seed_of_the_search_decides_what_is_tried():
    first, again, other = (searched(trials=4, seed=seed).methods for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    "text, whole, middle",
    [
        ("log(1e-4, 1e-2)", False, 1e-3),
        ("LOG(1,1_000)", True, 32),
        ("uniform(0.999,0.9999)", False, 0.99945),
        ("uniform(-2,2)", False, 0),
        ("uniform(0,50%)", False, "25%"),
    ],
)
def test_a_range_spans_its_ends(text, whole, middle):
    values = Range.between_ends(text).model_copy(update={"whole": whole})
    assert values.value_at(0.5) == middle
    assert [values.value_at(0), values.value_at(1)] == values.examples
    for place in np.linspace(0, 1, 23):
        assert values.place_of(values.value_at(place)) == pytest.approx(place, abs=0.06)


def test_an_edge_is_an_end_with_something_beyond_it():
    lr, n = SPACE["lr"], SPACE["n"].model_copy(update={"walls": [1]})
    assert [lr.edge_of(v) for v in (1.1e-5, 1e-3, 0.9, 7)] == ["bottom", None, "top", "outside"]
    assert [n.edge_of(v) for v in (1, 2, 4, 8)] == [None, None, None, "top"]
    assert SPACE["loss"].edge_of("huber") is None
