"""The group-sequential design behind seed=auto."""

import numpy as np
import pytest
from analysis.synthetic import NOISE, write_sweep
from scipy import stats

from rlexp.analysis.more_seeds import next_round
from rlexp.analysis.report import Analysis
from rlexp.analysis.sequential import Look, crossing_chance, planned_looks

LOOKS = tuple(planned_looks(100))
AUTO = {"max_seeds": 10, "looks": planned_looks(10)}


def test_the_looks_end_at_max_seeds():
    assert (planned_looks(5), planned_looks(23)) == ([5], [5, 6, 8, 10, 12, 15, 20, 23])


@pytest.mark.parametrize(("count", "constant"), [(2, 2.178), (5, 2.413), (10, 2.555)])
def test_pococks_published_constants_give_five_percent(count, constant):
    looks = tuple(range(10, 10 * count + 1, 10))
    assert crossing_chance(looks, np.full(count, constant)) == pytest.approx(0.05, abs=1e-4)


def test_uneven_looks_agree_with_scipys_multivariate_normal():
    looks, bounds = np.array([5, 6, 40]), np.array([2.5, 2.2, 2.0])
    correlation = np.sqrt(np.minimum.outer(looks, looks) / np.maximum.outer(looks, looks))
    inside = stats.multivariate_normal(cov=correlation, seed=0).cdf(bounds, lower_limit=-bounds)
    assert crossing_chance(tuple(looks), bounds) == pytest.approx(1 - inside, abs=1e-4)


def test_noise_crosses_at_some_look_five_times_in_a_hundred():
    counts = np.array(LOOKS)
    steps = np.random.default_rng(0).normal(size=(40_000, len(LOOKS)))
    z = (steps * np.sqrt(np.diff(counts, prepend=0))).cumsum(axis=1) / np.sqrt(counts)
    p, levels = 2 * stats.norm.sf(abs(z)), [Look(seeds, LOOKS).level(0.05) for seeds in LOOKS]
    assert (p < levels).any(axis=1).mean() == pytest.approx(0.05, abs=0.004)
    assert (p < 0.05).any(axis=1).mean() > 0.2  # with no allowance for the looks
    assert Look(20, LOOKS).corrected(levels[6]) == pytest.approx(0.05, rel=1e-3)


def test_a_verdict_and_its_interval_allow_for_the_planned_looks(sweep):
    sweep.add("dqn")
    sweep.add("ppo", NOISE + 2.6)
    [once] = sweep.analyse().comparisons
    write_sweep(sweep.folder, sweep.runs, seeding=AUTO)
    [planned] = sweep.analyse().comparisons
    assert (once.verdict, planned.verdict, once.p) == ("higher", "inconclusive", planned.p)
    assert planned.difference.low < 0 < once.difference.low


def test_only_undecided_groups_get_the_next_round(sweep):
    for algo, gap in (("dqn", 0), ("clear", 100), ("close", 1)):
        sweep.add(algo, NOISE + gap)
    write_sweep(sweep.folder, sweep.runs, seeding=AUTO)
    wanted = next_round(sweep.analyse().comparisons)
    assert {group.method: count for group, count in wanted.items()} == {"close": 6, "dqn": 6}


def test_a_round_under_way_is_not_peeked_at(sweep):
    for algo in ("dqn", "ppo"):
        sweep.add(algo, [*NOISE, 0, 1000 * (algo == "ppo")])
        sweep.add(algo, [0], first_seed=7, info={"status": "running"})
    write_sweep(sweep.folder, sweep.runs, seeding=AUTO)
    analysis = sweep.analyse()
    assert [(c.seeds, c.difference.value) for c in analysis.comparisons] == [(6, 0)]
    assert analysis.next_step.command.endswith(sweep.folder.name)  # a plain resume


def test_some_runs_of_a_sweep_are_still_judged_by_its_looks(sweep):
    sweep.add("dqn")
    sweep.add("ppo", NOISE + 2.6)
    write_sweep(sweep.folder, sweep.runs, seeding=AUTO)
    assert [c.verdict for c in Analysis(sweep.runs).comparisons] == ["inconclusive"]
