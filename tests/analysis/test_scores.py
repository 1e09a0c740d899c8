"""The one number that each seed gives: AUC, a user's column, and what a failure counts as."""

import numpy as np
import pytest
from analysis.synthetic import NOISE, write_episodes

DIVERGED = {"status": "failed", "error": "At step 7, the loss became NaN or infinite.", "final": {}}


def means(analysis, metric):
    return [summary[metric].mean.value for summary in analysis.summaries.values()]


def test_auc_weighs_each_episode_by_its_steps(sweep):
    sweep.add("dqn", [0], config={"steps": 105})
    write_episodes(sweep.runs[0], [10, 200], lengths=[10, 90])
    assert means(sweep.analyse(), "auc") == [181]


def test_auc_of_parallel_envs_counts_every_episode(sweep):
    sweep.add("ppo", [0], config={"steps": 40})
    rows = "1,20,0,10\n2,20,4,10\n3,40,8,10\n4,40,12,10\n"
    (sweep.runs[0] / "episodes.csv").write_text(f"episode,step,return,length\n{rows}")
    assert means(sweep.analyse(), "auc") == [6]


def test_a_longer_budget_gives_no_edge_in_auc(sweep):
    for algo, steps in (("dqn", 100), ("ppo", 50_000)):
        sweep.add(algo, config={"steps": steps})
        for folder, luck in zip(sweep.runs[-5:], NOISE, strict=True):
            write_episodes(folder, np.minimum(np.arange(steps // 10), 50) + luck)
    analysis = sweep.analyse(metrics=["auc"])
    assert means(analysis, "auc") == pytest.approx([4.5, 4.5])
    assert any("AUC covers only the first 100 steps" in text for text in analysis.cautions)


def test_each_swept_budget_has_its_own_span(sweep):
    for steps in (100, 200):
        for algo in ("dqn", "ppo"):
            sweep.add(algo, [0], config={"steps": steps})
            write_episodes(sweep.runs[-1], np.arange(steps // 10))
    assert means(sweep.analyse(), "auc") == [4.5, 4.5, 9.5, 9.5]


def test_only_the_chosen_metrics_are_tested_and_pay_for_each_other(sweep):
    sweep.add("dqn", NOISE, NOISE)
    sweep.add("ppo", NOISE + 2.6, NOISE)
    for index, folder in enumerate(sweep.runs):
        (folder / "train.csv").write_text(f"step,loss\n1,99\n2,99\n3,{index}\n4,{index + 2}\n")
    assert sweep.analyse().comparisons[0].verdict == "inconclusive"
    assert [c.verdict for c in sweep.analyse(metrics="return").comparisons] == ["higher"]
    [loss] = sweep.analyse(metrics=["loss"]).comparisons
    assert (loss.baseline_value, loss.method_value, loss.verdict) == (3, 8, "higher")


@pytest.mark.parametrize("ending", [DIVERGED, {"final": {"return_mean": float("nan")}}])
def test_a_method_gains_nothing_from_diverging_on_its_bad_seeds(sweep, ending):
    scores = np.linspace(-10, 10, 20)
    sweep.add("dqn", scores, scores + 20)
    sweep.add("risky", scores[:12], info=ending)
    sweep.add("risky", scores[12:], scores[:8] + 20, first_seed=12)
    analysis = sweep.analyse()
    [returns] = analysis.comparisons  # the survivors' bias gets no verdict
    assert returns.method_value == pytest.approx((-10 * 12 + scores[12:].sum()) / 20)
    assert returns.difference.value < 0
    assert analysis.answer[0] == "Training diverged in 12 of risky's 20 runs."
    assert (returns.method_seeds, returns.diverged, returns.unfinished) == (20, 12, 0)
    assert "12 of 20 seeds of risky diverged (020; 021; 022 and 9 more)" in analysis.cautions[0]


def test_a_diverged_seed_is_no_better_than_it_was_when_it_stopped(sweep):
    sweep.add("dqn", [0])
    sweep.add("risky", [0], info=DIVERGED)
    write_episodes(sweep.runs[0], [5, 5])
    write_episodes(sweep.runs[1], [-70])
    assert means(sweep.analyse(), "auc") == [5, -70]


@pytest.mark.parametrize("has_curves", [True, False])
def test_divergence_costs_something_where_every_other_run_is_perfect(sweep, has_curves):
    sweep.add("dqn", [200] * 30)
    sweep.add("risky", [200] * 15)
    sweep.add("risky", [0] * 15, first_seed=15, info=DIVERGED)
    for folder in sweep.runs if has_curves else []:
        write_episodes(folder, [20] + [200] * 19)
    [c] = sweep.analyse(metrics=["return"], margin="5%").comparisons
    assert (c.verdict, c.method_value) == (("lower", 110) if has_curves else ("inconclusive", 200))


def test_a_trend_in_auc_is_over_one_span(sweep):
    for lr, episodes in ((0.1, 20), (0.2, 80)):
        for algo, slope in (("dqn", 1), ("ppo", 2)):
            sweep.add(algo, config={"algo.lr": lr, "steps": None, "episodes": 9}, info={"steps": 1})
            for folder, luck in zip(sweep.runs[-5:], NOISE, strict=True):
                write_episodes(folder, slope * np.arange(episodes) + luck)
    assert sweep.analyse(metrics=["auc"]).comparisons[-1].difference.value == pytest.approx(0)


def test_episodes_left_unfinished_by_parallel_envs_cost_no_auc(sweep):
    for algo, finished_episodes in (("dqn", 400), ("ppo", 350)):
        sweep.add(algo, [0])
        write_episodes(sweep.runs[-1], np.arange(finished_episodes))
    assert means(sweep.analyse(), "auc") == [174.5, 174.5]


def test_a_column_has_no_verdict_once_a_seed_has_diverged(sweep):
    sweep.add("dqn")
    sweep.add("risky")
    sweep.add("risky", [0], first_seed=5, info=DIVERGED)
    for index, folder in enumerate(sweep.runs):
        (folder / "train.csv").write_text(f"step,loss\n1,{index}\n")
    analysis = sweep.analyse(metrics=["loss"])
    assert analysis.comparisons == [] and "no verdict on loss" in analysis.cautions[0]


def test_a_run_that_never_updated_is_named(sweep):
    sweep.add("dqn")
    sweep.add("dqn", [0], first_seed=5, info={"updated": False})
    analysis = sweep.analyse()
    assert "1 run never updated" in analysis.cautions[0] and "005" in analysis.cautions[0]
    assert [run.name for run in analysis.troubled] == ["005"]
