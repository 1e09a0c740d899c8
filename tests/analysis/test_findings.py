"""From run folders to verdicts, without drawing."""

import shutil

import numpy as np
import pandas as pd
import pytest
from analysis.synthetic import NOISE, write_episodes, write_sweep
from scipy import stats

from rlexp.analysis.report import Analysis
from rlexp.analysis.sentences import sentence
from rlexp.errors import UserError


def test_a_clear_difference_gets_a_full_sentence(sweep):
    sweep.add("dqn", NOISE, biases=NOISE + 20)
    sweep.add("double_dqn", NOISE + 1, biases=NOISE + 5)
    assert list(map(sentence, sweep.analyse().comparisons)) == [
        "pendulum: inconclusive on whether double_dqn differs from dqn in final return: 1.00 "
        "against 0, a difference of 1.00 [-1.31, 3.31].",
        "pendulum: double_dqn has a lower bias than dqn: 5.00 against 20.0, a difference of "
        "-15.0 [-17.3, -12.7].",
    ]


def test_a_lower_bias_is_no_improvement_if_it_is_further_from_zero(sweep):
    sweep.add("dqn", biases=NOISE + 3)
    sweep.add("clipped", biases=NOISE - 30)
    bias = sweep.analyse().comparisons[1]
    assert (bias.verdict, bias.improvement) == ("lower", 0)


def test_one_correction_spans_all_envs_and_metrics(sweep):
    for env in ("pendulum", "acrobot"):
        sweep.add("dqn", NOISE, NOISE, {"env.name": env})
        sweep.add("double_dqn", NOISE + 3, NOISE + 3, {"env.name": env})
    analysis = sweep.analyse()
    p = stats.ttest_ind(NOISE + 3, NOISE, equal_var=False).pvalue
    assert p < 0.05
    assert [c.p_holm for c in analysis.comparisons] == pytest.approx([4 * p] * 4)
    assert all("chance can do that" in sentence(c) for c in analysis.comparisons)


def test_four_seeds_get_no_verdict_and_cost_the_others_nothing(sweep):
    sweep.add("dqn")
    sweep.add("few", NOISE[:4] + 1000)
    sweep.add("many", NOISE + 3)
    few, many = sweep.analyse().comparisons
    assert (few.verdict, many.verdict, many.p_holm) == ("no verdict", "higher", many.p)


def test_solved_cartpole_is_inconclusive_without_a_zero_width_interval(sweep):
    sweep.add("dqn", [200] * 5)
    sweep.add("ppo", [200] * 5)
    text = sweep.analyse().as_text()
    assert "inconclusive" in text and "200 (no spread)" in text and "[" not in text


@pytest.mark.parametrize(
    ("gaps", "verdict"),
    [
        ((-10, -14, -24), "grows"),
        ((24, 20, 10), "shrinks"),
        ((-7, -3, 7), "rises"),
        ((9, 9, 9), "equivalent"),
    ],
)
def test_the_interaction_is_the_change_of_the_gap_not_of_the_scores(sweep, gaps, verdict):
    luck = 100 * NOISE  # shared by all settings, so it must cancel
    for index, (actions, gap) in enumerate(zip((11, 15, 25), gaps, strict=True)):
        scores = luck + 5 * actions + np.roll(NOISE, index)
        sweep.add("dqn", scores, config={"env.n_actions": actions})
        sweep.add("double_dqn", scores + gap, config={"env.n_actions": actions})
    *differences, trend = sweep.analyse().comparisons
    assert [c.difference.value for c in differences] == pytest.approx(gaps)
    assert trend.difference.value == pytest.approx(gaps[-1] - gaps[0])
    assert trend.trend.first_difference == pytest.approx(gaps[0])
    assert (trend.verdict, trend.setting) == (verdict, "env.n_actions from 11 to 25")


def test_a_geometric_sweep_is_fitted_on_a_log_scale(sweep):
    for lr, gap in ((1e-4, 0), (1e-3, 5), (1e-2, 10)):
        sweep.add("dqn", config={"algo.lr": lr})
        sweep.add("double_dqn", NOISE + gap, config={"algo.lr": lr})
    assert sweep.analyse().comparisons[-1].difference.value == pytest.approx(10)


def test_an_uneven_grid_does_not_credit_one_setting_with_anothers_effect(sweep):
    for activation, gap, counts in (("relu", 0, (11, 15)), ("tanh", 50, (15, 25))):
        for actions in counts:
            config = {"env.n_actions": actions, "network.activation": activation}
            sweep.add("dqn", config=config)
            sweep.add("double_dqn", NOISE + gap, config=config)
    [trend] = [c for c in sweep.analyse().comparisons if c.trend]
    assert trend.difference.value == pytest.approx(0)


def test_the_baseline_is_the_chosen_then_the_first_job_then_dqn(sweep):
    for algo in ("ppo", "dqn", "c51"):
        sweep.add(algo)

    def baselines(chosen=None):
        return {baseline for _, baseline, _ in sweep.pairs(chosen)}

    assert baselines() == {"dqn"}
    write_sweep(sweep.folder, sweep.runs)
    assert baselines() == {"ppo"}
    write_sweep(sweep.folder, sweep.runs, baseline="c51")
    assert (baselines(), baselines("dqn")) == ({"c51"}, {"dqn"})
    with pytest.raises(UserError, match="Did you mean dqn"):
        baselines("dqm")


def test_one_method_is_compared_with_itself_across_settings(sweep):
    for weight in ("total", "to_go"):
        sweep.add("reinforce", config={"algo.weight": weight})
    assert sweep.pairs() == [("reinforce, algo.weight=to_go", "reinforce, algo.weight=total", "")]


def test_envs_are_kept_apart_and_each_has_a_baseline(sweep):
    for algo, env in (("dqn", "A-v0"), ("ppo", "A-v0"), ("sac", "B-v0"), ("td3", "B-v0")):
        sweep.add(algo, config={"env.name": "gym", "env.id": env})
    found = [(c.env, c.method, c.baseline) for c in sweep.analyse().comparisons]
    assert found == [("A-v0", "ppo", "dqn"), ("B-v0", "td3", "sac")]


def test_a_method_without_the_swept_key_meets_the_baseline_at_each_value(sweep):
    sweep.add("dqn", config={"env.n_actions": 11})
    sweep.add("dqn", config={"env.n_actions": 25})
    sweep.add("sac", config={"env.n_actions": None})
    settings = [setting for _, _, setting in sweep.pairs()]
    assert settings == ["env.n_actions=11", "env.n_actions=25", "env.n_actions from 11 to 25"]


def test_a_group_with_no_baseline_at_its_setting_is_named(sweep):
    sweep.add("dqn")
    sweep.add("c51")
    sweep.add("c51", config={"env.n_actions": 25})
    [caution] = sweep.analyse().cautions
    assert "c51, env.n_actions=25 is in no comparison" in caution


@pytest.mark.parametrize(
    ("config", "warning"),
    [
        ({"algo.double": True, "algo.agent": "other", "algo.atoms": 51}, None),
        ({"eval.every": 7, "device.threads": 4, "checkpoint.every": 9, "tensorboard": True}, None),
        ({"label": "slow", "algo.lr": 0.5}, None),
        ({"algo.lr": 0.5}, "algo.lr (0.5 against 0.01)"),
        ({"label": "wide", "network.hidden": [9, 9]}, "network.hidden ([9, 9] against [128])"),
        ({"steps": 8000}, "steps (8000 against 4000)"),
    ],
)
def test_differences_that_the_names_hide_are_warned_of(sweep, config, warning):
    sweep.add("dqn", config={"algo.double": False})
    sweep.add("double_dqn", config=config)
    found = [caution.split(" also differ in ")[1] for caution in sweep.analyse().cautions]
    assert found == ([f"{warning}."] if warning else [])


def test_a_key_that_moves_with_the_swept_one_is_warned_of(sweep):
    for algo in ("dqn", "double_dqn"):
        sweep.add(algo, config={"env.n_actions": 11, "algo.lr": 0.1})
        sweep.add(algo, config={"env.n_actions": 25, "algo.lr": 0.2})
    write_sweep(sweep.folder, sweep.runs, varied=["env.n_actions"])
    assert sweep.analyse().cautions == ["pendulum: changing env.n_actions also changes algo.lr."]


def test_a_repeated_run_is_one_seed(sweep):
    sweep.add("dqn", [1], info={"status": "interrupted"})
    sweep.add("dqn", [10, 20])
    sweep.add("dqn", [10, 20], config={"eval.every": 7})
    analysis = Analysis([sweep.folder, sweep.runs[1]])
    [group] = analysis.summaries
    assert ([run.name for run in group.runs], len(analysis.runs)) == (["001", "002"], 5)
    assert analysis.cautions == ["Statistics leave out 3 of 5 runs: 3 duplicate."]


def test_every_kind_of_bad_run_is_listed_and_not_counted(sweep):
    sweep.add("dqn")
    sweep.add("ppo", NOISE + 50)
    sweep.add("ppo", [1e6], first_seed=5, info={"status": "failed", "error": "Disk full at step 7"})
    sweep.add("ppo", [1e6], first_seed=6, info={"status": "running"})
    sweep.add("ppo", [1e6] * 6, first_seed=7)
    write_sweep(sweep.folder, sweep.runs)
    unstarted, missing, *damaged = sweep.runs[-6:]
    (unstarted / "run.json").unlink()
    shutil.rmtree(missing)
    (damaged[0] / "run.json").write_text("{")
    (damaged[1] / "config.yaml").write_text("algo: 3")
    (damaged[2] / "eval.csv").write_bytes(b"step,bias\n\xff\x00\n")
    (damaged[3] / "run.json").write_text('{"status": "finished", "final": [1]}')
    analysis = sweep.analyse()
    statuses = [run.status for run in analysis.troubled]
    assert statuses == ["failed", "interrupted", "unstarted", "missing", *["damaged"] * 4]
    assert analysis.comparisons[0].difference.value == 50
    assert "leaves out 6 unfinished runs" in sentence(analysis.comparisons[0])
    for shown in (analysis.as_text(), analysis.as_html({})):
        assert "Disk full at step 7" in shown and "5 of 11" in shown


def test_an_evaluation_is_never_compared_with_training_episodes(sweep):
    sweep.add("dqn", [999] * 5)
    sweep.add("ppo", [None] * 5)
    for index, folder in enumerate(sweep.runs):
        write_episodes(folder, [-500] + [index] * 10)
    analysis = sweep.analyse()
    c = analysis.comparisons[0]
    assert (c.metric, c.method_value, c.baseline_value) == ("train_return", 7, 2)
    assert "last 10 training episodes" in analysis.cautions[0]


def test_missing_results_capped_episodes_and_mixed_versions_are_warned_of(sweep):
    sweep.add("dqn", [1, 2, None])
    sweep.add("dqn", [3], first_seed=3, info={"versions": {"torch": "3"}})
    (sweep.runs[0] / "eval.csv").write_text("step,capped\n1,0\n2,3\n")
    capped, versions, lacking = sweep.analyse().cautions
    assert capped.startswith("In 1 run,") and "versions" in versions
    assert lacking == "pendulum: the final return is missing or NaN in 1 finished run of dqn: 002."


@pytest.mark.parametrize(("holds", "seeds"), [(True, 5), (False, 0)])
def test_q_above_zero_counts_only_where_no_reward_is_positive(sweep, holds, seeds):
    sweep.add("dqn", info={"rewards_never_positive": holds})
    [summary] = sweep.analyse().summaries.values()
    assert summary["q_above_zero_share"].seeds == seeds


def test_references_use_the_measure_of_their_source(sweep):
    sweep.add("dqn", [-900, -105, -104, -103, -10])
    for seed, folder in enumerate(sweep.runs):
        write_episodes(folder, [-999] + [-300 + seed**2] * 10)
    cell = {"algo": "dqn", "env": "pendulum"}
    references = [{**cell, "source": "published", "value": v} for v in (-110, -100, -99)]
    references += [{**cell, "source": "book", "value": -293}]
    references += [{**cell, "env": "cartpole", "source": "book", "value": 200}]
    write_sweep(sweep.folder, sweep.runs, references=references)
    *published, book = sweep.analyse().references
    assert [r.verdict for r in published] == ["better", "within 5%", "falls short"]
    assert (published[0].ours.iqm.value, published[0].our_steps) == (-104, 4000)
    assert (book.ours.median, book.ours.iqm.value) == pytest.approx((-296, -300 + 14 / 3))


def test_bias_is_the_mean_over_the_second_half_of_the_run(sweep):
    sweep.add("dqn", scores=[0], biases=[9])
    (sweep.runs[0] / "eval.csv").write_text("step,bias\n10,100\n20,100\n30,3\n40,9\n")
    assert sweep.analyse().runs[0].final["bias"] == 6


def test_a_key_that_is_null_in_some_runs_is_a_setting(sweep):
    for algo in ("dqn", "double_dqn"):
        for norm in (None, 10):
            sweep.add(algo, config={"algo.max_grad_norm": norm})
    settings = [setting for _, _, setting in sweep.pairs()]
    assert settings == ["algo.max_grad_norm=null", "algo.max_grad_norm=10"]


@pytest.mark.parametrize(
    ("first", "second", "varied"),
    [
        ({"algo.lr": 0.1, "algo.tau": 3}, {"algo.lr": 0.2, "algo.tau": 7}, []),
        ({"algo.tau": 3, "label": "a"}, {"algo.tau": 7, "label": "b"}, ["label", "algo.tau"]),
        ({"eval.every": 3}, {"eval.every": 7}, ["eval.every"]),
        ({"env.kwargs.g": 3}, {"env.kwargs.g": 7, "env.name": "acrobot"}, ["env.kwargs"]),
    ],
)
def test_a_key_that_varies_has_a_column(sweep, first, second, varied):
    sweep.add("dqn", config=first)
    sweep.add("dqn", config=second)
    write_sweep(sweep.folder, sweep.runs, varied)
    analysis = sweep.analyse()
    [key] = [key for key, value in first.items() if value == 3]
    table = analysis.summary_table
    assert [row[table.headings.index(key)] for row in table.rows] == ["3", "7"]
    analysis.write_tables(sweep.folder)
    assert set(pd.read_csv(sweep.folder / "summary.csv")[key]) == {3, 7}
