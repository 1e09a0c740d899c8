"""Runs of different code are kept apart, and values in different units are not compared."""

import numpy as np
import pytest
from analysis.synthetic import NOISE, write_curves

from rlexp.runs.folder import write_json

OLD, NEW = {"code": {"mellow": "ab12cd34"}}, {"code": {"mellow": "ef56ab78"}}
ENV, SHIFTED = {"value_units": "env"}, {"value_units": "shifted rewards"}
SHAPED = {"value_units": "shaped rewards"}


def sizes(analysis):
    return {group.name: len(group.runs) for group in analysis.summaries}


def test_two_versions_are_neither_pooled_nor_duplicates(sweep):
    sweep.add("dqn", info={"code": {}})
    sweep.add("mellow", NOISE + 10, info=OLD)
    sweep.add("mellow", NOISE + 20, info=NEW)
    analysis = sweep.analyse()
    assert sizes(analysis) == {
        "dqn": 5,
        "mellow, code.mellow=ab12cd34": 5,
        "mellow, code.mellow=ef56ab78": 5,
    }
    assert [c.difference.value for c in analysis.comparisons] == [10, 20]
    [caution] = analysis.cautions
    assert "the module mellow differs between runs (ab12cd34, ef56ab78)" in caution


def test_one_version_pairs_up_and_takes_in_runs_that_recorded_none(sweep):
    sweep.add("dqn", info={"code": {}})
    sweep.add("mellow", info=OLD)
    sweep.add("mellow", first_seed=5)
    analysis = sweep.analyse()
    assert (sizes(analysis), analysis.cautions) == ({"dqn": 5, "mellow": 10}, [])
    assert sweep.pairs() == [("mellow", "dqn", "")]


def test_among_two_versions_an_old_run_is_of_neither(sweep):
    sweep.add("mellow", info=OLD)
    sweep.add("mellow", info=NEW)
    sweep.add("mellow", [0], first_seed=5)
    sweep.add("mellow", [0], first_seed=6, info={"status": "unstarted"})
    assert list(sizes(sweep.analyse()).values()) == [5, 6, 1]


def test_a_run_resumed_across_an_edit_is_named(sweep):
    sweep.add("mellow", info={"code": {"mellow": "ab12cd34+ef56ab78"}})
    assert "mellow was edited in the middle" in sweep.analyse().cautions[0]


@pytest.mark.parametrize(
    ("ours", "theirs", "why_not"),
    [
        (({"env.reward_scale": 0.1}, ENV), ({}, ENV), None),
        (({"algo.normalise_rewards": True}, ENV), ({"env.reward_scale": 1.0}, {}), None),
        (({"env.reward_shift": 8}, SHIFTED), ({"env.reward_shift": 8}, {}), None),
        (({"env.reward_scale": 0.1}, {}), ({"env.reward_scale": 0.1}, {}), None),
        (({"env.reward_scale": 0.1}, {}), ({}, {}), "env.reward_scale=0.1"),
        (({"algo.normalise_rewards": True}, {}), ({}, ENV), "scaling not undone"),
        (({"env.reward_shift": 8}, SHIFTED), ({"env.reward_shift": 4}, SHIFTED), "shift=8"),
        (({"env.clip_rewards": True}, {}), ({"env.clip_rewards": False}, {}), "clip_rewards"),
        (
            ({"env.reward_shift": 8, "env.reward_scale": 2}, SHIFTED),
            ({"env.reward_shift": 8}, {}),
            None,
        ),
        (({"algo.agent": "a:A"}, SHAPED), ({"algo.agent": "b:B"}, SHAPED), "shaped by a:A"),
        (({"algo.gamma": 0.9}, ENV), ({}, ENV), "algo.gamma=0.9 against algo.gamma=0.98"),
    ],
)
def test_bias_is_compared_only_in_equal_units(sweep, ours, theirs, why_not):
    sweep.add("dqn", NOISE, NOISE, *theirs)
    sweep.add("double_dqn", NOISE, NOISE + 50, *ours)
    for folder in sweep.runs:
        write_curves(folder, np.random.default_rng(0), steps=400)
    analysis = sweep.analyse()
    assert any(c.metric == "bias" for c in analysis.comparisons) == (why_not is None)
    refusals = [caution for caution in analysis.cautions if "no verdict on bias" in caution]
    assert [why_not in caution for caution in refusals] == ([True] if why_not else [])
    panels = {chart.name: len(chart.figure.axes) for chart in analysis.charts()}
    assert panels["curve_bias"] == panels["curve_max_q"] == (2 if why_not else 1)
    assert panels["curve_train_return"] == 1


def test_old_and_new_runs_of_one_scaled_config_pool_only_their_returns(sweep):
    sweep.add("dqn", NOISE, NOISE, {"env.reward_scale": 0.1})
    sweep.add("dqn", NOISE, NOISE, {"env.reward_scale": 0.1}, ENV, first_seed=5)
    [summary] = sweep.analyse().summaries.values()
    assert (summary["eval_return"].seeds, summary["bias"].seeds) == (10, 0)


def test_a_missing_bias_has_its_reason(sweep):
    sweep.add("dqn", info={"bias_missing": "the env can't go past its time limit"})
    assert sweep.analyse().cautions == [
        "pendulum: the bias of dqn wasn't measured: the env can't go past its time limit."
    ]


def test_no_command_offers_todays_code_for_another_version(sweep):
    sweep.add("mellow", info=OLD)
    sweep.add("mellow", info=NEW)
    step = sweep.analyse().next_step
    assert "from its own code" in step.advice and not step.command


def test_runs_under_different_environment_variables_are_not_pooled(sweep):
    for level in ("easy", "hard"):
        sweep.add("dqn")
        for folder in sweep.runs[-5:]:
            write_json(folder / "job.json", {"env_patterns": {"LEVEL": level}})
    assert sizes(sweep.analyse()) == {
        "dqn, hydra.job.env_set.LEVEL=easy": 5,
        "dqn, hydra.job.env_set.LEVEL=hard": 5,
    }
