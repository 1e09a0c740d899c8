"""Equivalence, the seeds that an undecided comparison needs, and the opening sentences."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from analysis.synthetic import NOISE, Sweep, write_episodes, write_sweep
from scipy import stats

from rlexp.analysis.report import Analysis


def normal(count):
    return stats.zscore(stats.norm.ppf(np.linspace(0.01, 0.99, count)), ddof=1)


@pytest.mark.parametrize(
    ("gap", "margin", "verdict"),
    [
        (0, None, "inconclusive"),
        (0, 3, "equivalent"),
        (0, "3%", "equivalent"),
        (0, "2 %", "inconclusive"),
        (0, "2sd", "equivalent"),
        (0, {"bias": 3}, "inconclusive"),
        (10, 3, "higher"),
        (10, 20, "equivalent"),
    ],
)
def test_equivalent_means_that_the_interval_is_inside_the_margin(sweep, gap, margin, verdict):
    sweep.add("dqn", NOISE - 100)
    sweep.add("ppo", NOISE - 100 + gap)  # give or take 2.3
    assert [c.verdict for c in sweep.analyse(margin=margin).comparisons] == [verdict]


def test_the_default_margin_is_half_the_spread_between_seeds(sweep):
    sweep.add("dqn", 1e6 + 8 * normal(40))
    sweep.add("ppo", 1e6 + 8 * normal(40))
    analysis = sweep.analyse()
    assert [(c.margin, c.verdict) for c in analysis.comparisons] == [
        (pytest.approx(4), "equivalent")
    ]
    assert "0.5 standard deviations between seeds" in analysis.as_html({})


@pytest.mark.parametrize(
    ("seeds", "margin", "verdict"),
    [(10, None, "inconclusive"), (26, None, "equivalent"), (5, 1, "equivalent")],
)
def test_a_perfect_tie_must_rule_out_rare_failures(sweep, seeds, margin, verdict):
    sweep.add("dqn", [200] * seeds)
    sweep.add("ppo", [200] * seeds)
    assert [c.verdict for c in sweep.analyse(margin=margin).comparisons] == [verdict]


def test_the_seeds_asked_for_would_decide_it(sweep, monkeypatch):
    sweep.add("dqn", normal(10))
    sweep.add("ppo", normal(10) + 0.7)
    write_sweep(sweep.folder, sweep.runs)
    monkeypatch.chdir(sweep.folder.parent)
    analysis = Analysis([Path(sweep.folder.name)])
    [total] = analysis.needed.values()
    power = stats.nct.sf(stats.t.isf(0.025, 2 * total - 2), 2 * total - 2, 0.7 * (total / 2) ** 0.5)
    assert 0.8 < power < 0.95
    command = f'rlexp resume {sweep.folder.name} "seed=range({total})"'
    assert analysis.next_step.command == command and command in analysis.as_text()
    analysis.write_tables(sweep.folder)
    row = pd.read_csv(sweep.folder / "comparisons.csv").iloc[0]
    assert (row.more_seeds, row.command) == (total - 10, command)


def test_a_hopeless_comparison_points_to_the_margin(sweep):
    sweep.add("dqn")
    sweep.add("ppo")
    step = sweep.analyse(margin=0.01).next_step
    assert "wider report.margin" in step.advice and not step.command


def add_learner(sweep, algo, gap, config):
    sweep.add(algo, NOISE, NOISE + 50 - gap, config)
    for folder, luck in zip(sweep.runs[-5:], np.roll(NOISE, len(sweep.runs) // 5), strict=True):
        write_episodes(folder, [gap + luck] * 2)


def test_one_method_along_a_setting(sweep):
    for actions, gap in ((11, 10), (25, 40)):
        add_learner(sweep, "dqn", 0, {"env.n_actions": actions})
        add_learner(sweep, "dueling_dqn", gap, {"env.n_actions": actions})
    analysis = sweep.analyse(names={"env.n_actions": "actions"})
    assert analysis.answer == [
        "On Pendulum, Dueling DQN learns faster than DQN at both settings, by 10.0 to 40.0 in "
        "average return while learning; the gap grows with actions.",
        "Dueling DQN overestimates less than DQN at both settings, by 10.0 to 40.0; the gap grows "
        "with actions.",
    ]
    assert analysis.next_step.advice.startswith("Undecided: 3 of 9 comparisons, on final return.")


def test_several_methods_on_several_envs(sweep):
    for env, gaps in (("acrobot", (0, 30, 20, -20)), ("cartpole", (0, 30, 0, -20))):
        for algo, gap in zip(("dqn", "ppo", "c51", "mine"), gaps, strict=True):
            add_learner(sweep, algo, gap, {"env.name": env})
    assert sweep.analyse(metrics=["auc"]).answer == [
        "Over the 2 envs together, PPO learns fastest, ahead of C51.",
        "PPO (on both envs) and C51 (on Acrobot) learn faster than DQN; mine learns more slowly "
        "than DQN on both envs.",
    ]


def test_with_nothing_decided_the_answer_gives_what_is_still_possible(sweep):
    sweep.add("dqn")
    sweep.add("ppo", NOISE + 1)
    assert sweep.analyse().answer == [
        "These seeds can't tell the methods apart yet.",
        "So far, on Pendulum, the final return is 1.00 for PPO and 0.00 for DQN; the true "
        "difference may be anywhere from -1.31 to 3.31.",
    ]


@pytest.mark.parametrize(
    ("theirs", "ours", "words"),
    [
        (3, -20, "TD3 underestimates, unlike DQN (a bias of -20.0 against 3.00)."),
        (-3, -20, "TD3 underestimates more than DQN, by 17.0."),
        (20, 3, "TD3 overestimates less than DQN, by 17.0."),
    ],
)
def test_a_lower_bias_is_called_what_it_is(sweep, theirs, ours, words):
    sweep.add("dqn", biases=NOISE + theirs)
    sweep.add("td3", biases=NOISE + ours)
    assert sweep.analyse().answer[0] == f"On Pendulum, {words}"


def test_a_margin_that_hides_a_difference_or_rests_on_few_seeds_is_spelt_out(sweep):
    sweep.add("dqn", biases=NOISE + 3)
    sweep.add("td3", biases=NOISE + 9)
    analysis = sweep.analyse(margin=10, metrics=["bias", "q_above_zero_share"])
    assert "overestimates about as much as DQN, to within 10.0" in analysis.answer[0]
    assert "does differ from dqn in bias (9.00 against 3.00)" in analysis.cautions[0]
    assert "only 5 seeds" in analysis.cautions[1] and "45% of seeds" in analysis.cautions[1]
    assert analysis.settings.margin_for("q_above_zero_share").unit == "sd"


def test_the_order_of_sweeps_with_different_margins_doesnt_matter(tmp_path):
    folders = [tmp_path / "a", tmp_path / "b"]
    for folder, wishes in zip(folders, ({"margin": 50}, {}), strict=True):
        sweep = Sweep(folder)
        sweep.add("dqn", config={"env.name": folder.name})
        sweep.add("ppo", NOISE + 9, config={"env.name": folder.name})
        write_sweep(folder, sweep.runs, **wishes)
    for analysis in (Analysis(folders), Analysis(folders[::-1])):
        assert [c.verdict for c in analysis.comparisons] == ["higher"] * 2
        assert "different margins" in analysis.cautions[0]


def test_settings_of_one_method_are_named_in_brackets(sweep):
    for lr, gap in ((0.1, 0), (0.2, 50)):
        sweep.add("dqn", NOISE + gap, config={"algo.lr": lr})
    assert sweep.analyse().answer == [
        "On Pendulum, DQN (algo.lr=0.2) ends with a higher return than DQN (algo.lr=0.1), by 50.0.",
        "This rests on 5 seeds of each.",
    ]
