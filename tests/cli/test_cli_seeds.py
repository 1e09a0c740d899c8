"""seed=auto, and more seeds for a sweep that has finished."""

from collections import Counter
from pathlib import Path

import pytest
from analysis.synthetic import Sweep
from cli.harness import SMOKE, assert_same_run, config, files, jobs

from rlexp.analysis.report import Analysis
from rlexp.core.shell import split_words

SWEEP = f"{SMOKE} -m hydra.sweep.dir=s steps=20"
RETURNS = {"dqn": 0, "ppo": 1000, "double_dqn": 0.1}


def seeds():
    return Counter(config(f"s/{name}")["algo"]["name"] for name in jobs("s"))


def analysis():
    return Analysis([Path("s")])


@pytest.fixture
def rounds(monkeypatch):
    """Stands in for training: PPO is far ahead, and Double DQN is too close to tell."""

    class Rounds(list):
        stop_at = failure = None

        def __call__(self, work, *_, **__):
            self.append(len(work))
            for index, (run, job) in enumerate(work.items()):
                if (len(self), index) == self.stop_at:
                    raise KeyboardInterrupt
                score = RETURNS[job.config.algo.name] + job.config.seed % 3
                info = {"status": "finished", "steps": 20, "final": {"return_mean": score}}
                failed = self.failure and job.config.seed == 1
                run.write_info({"status": "failed", "error": self.failure} if failed else info)
            return {run: run.info() for run in work}

    pretend = Rounds()
    for module in ("sweep", "continuing"):
        monkeypatch.setattr(f"rlexp.launch.{module}.run_jobs", pretend)
    return pretend


def test_seeds_go_only_where_a_comparison_is_undecided(cli, rounds):
    error = cli(f"{SWEEP} algo=dqn,ppo,double_dqn seed=auto max_seeds=10 first_seed=30").err
    assert (rounds, seeds()) == ([15, 2, 4, 4], {"dqn": 10, "ppo": 5, "double_dqn": 10})
    assert "1 of 2 comparisons undecided. Going on to 6 seeds in 2 groups." in error
    assert config("s/algo=dqn,seed=39") == config("s/algo=dqn,seed=30") | {"seed": 39}
    found = analysis()
    assert [c.verdict for c in found.comparisons] == ["higher", "inconclusive"]
    assert not any("looked at" in caution for caution in found.cautions)
    assert found.next_step.command.startswith("rlexp resume s max_seeds=")
    cli("resume s max_seeds=12")
    assert seeds() == {"dqn": 12, "ppo": 5, "double_dqn": 12}
    assert "looked at before, with 10 seeds" in analysis().cautions[0]


def test_a_margin_ends_the_rounds_once_a_failure_would_have_shown(cli, rounds):
    cli(f"{SWEEP} algo=dqn,double_dqn seed=auto report.margin=10 report.metrics=return,auc")
    assert (seeds()["dqn"], analysis().comparisons[0].verdict) == (15, "equivalent")
    assert analysis().settings.metrics == ["return", "auc"]


def test_an_interrupted_round_is_resumed_and_the_rounds_go_on(cli, rounds):
    rounds.stop_at = (3, 1)
    cli(f"{SWEEP} algo=dqn,double_dqn seed=auto max_seeds=10", expect=130)
    cli("resume s")
    assert (rounds, seeds()) == ([10, 2, 4, 3, 4], {"dqn": 10, "double_dqn": 10})
    assert not any("looked at" in caution for caution in analysis().cautions)


@pytest.mark.parametrize(("failure", "count"), [("No space left", 5), ("The loss became NaN", 6)])
def test_a_crash_ends_the_rounds_and_a_divergence_does_not(cli, rounds, failure, count):
    rounds.failure = failure
    cli(f"{SWEEP} algo=dqn,double_dqn seed=auto max_seeds=6", expect=1)
    assert seeds() == {"dqn": count, "double_dqn": count}


def test_the_reports_own_command_adds_the_seeds(cli, rounds):
    cli(f"{SWEEP} algo=dqn,double_dqn 'seed=range(5)' report.margin=1")
    before, [total] = files("s/algo=dqn,seed=0"), analysis().needed.values()
    cli(" ".join(split_words(analysis().next_step.command)[1:]))
    assert seeds() == {"dqn": total, "double_dqn": total} and files("s/algo=dqn,seed=0") == before
    found = analysis()
    assert [(c.verdict, c.look.among) for c in found.comparisons] == [("equivalent", (5, total))]
    assert "looked at before, with 5 seeds" in found.cautions[0]


def test_a_margin_chosen_after_the_results_is_owned_up_to(cli, rounds):
    cli(f"{SWEEP} algo=dqn,double_dqn 'seed=range(5)'")
    cli("resume s report.margin=9 report.width=4")
    assert "and then changed by report.margin=9." in analysis().cautions[0]


def test_a_sweep_with_set_seeds_can_go_on_by_itself(cli, rounds):
    cli(f"{SWEEP} algo=dqn,ppo,double_dqn seed=0,1")
    cli("resume s seed=auto max_seeds=6")
    assert seeds() == {"dqn": 6, "ppo": 5, "double_dqn": 6}


def test_an_added_seed_is_the_run_that_the_sweep_would_have_made(cli):
    cli(f"{SMOKE} -m hydra.sweep.dir=s algo.lr=0.01,0.02 workers=1")
    cli("resume s seed=1 workers=1")
    cli(f"{SMOKE} algo.lr=0.02 seed=1 hydra.run.dir=alone")
    assert_same_run("alone", "s/algo.lr=0.02,seed=1")


def test_a_real_divergence_is_recognised(cli):
    cli(f"{SMOKE} -m hydra.sweep.dir=s algo.lr=1e30", expect=1)
    assert [run.diverged for run in analysis().runs] == [True]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("seed=auto", "needs two methods or settings"),
        ("env=cartpole,acrobot seed=auto", "needs two methods or settings"),
        ("algo=dqn,ppo seed=auto max_seeds=3", "greater than or equal to 5"),
        ("algo=dqn,ppo seed=auto max_seeds=10,20", "give it one value"),
        ("algo=dqn,ppo seed=auto max_seeds=9000", "more than 10,000 jobs"),
        ("algo=dqn,ppo max_seeds=20", "it needs seed=auto"),
        ("algo=dqn,ppo report.metrics=los", "Did you mean loss"),
        ("algo=dqn,ppo report.baseline=pp", "Did you mean ppo"),
        ("algo=dqn,ppo report.margin=small", "look like 10, 5% or 0.5sd"),
    ],
)
def test_a_question_that_cant_be_answered_is_refused_before_training(cli, typed, message):
    assert message in cli(f"{SWEEP} {typed}", expect=2).err
    assert not list(Path().iterdir())


def test_a_bad_resume_changes_nothing(cli, rounds):
    cli(f"{SWEEP} algo=dqn,ppo 'seed=range(6)'")
    before = files("s")
    for typed, message in [
        ("seed=-1,2", "won't do"),
        ("seed=many", "won't do"),
        ("'seed=range(1000000000)'", "more than 10,000 jobs"),
        ("max_seeds=5", "has 6 seeds already"),
        ("seed=7 max_seeds=20", "It is for seed=auto"),
        ("seed=7 algo.lr=1", "can't change algo.lr"),
        ("seed=7 report.margin=0", "should be above 0"),
    ]:
        assert message in cli(f"resume s {typed}", expect=2).err
    assert files("s") == before


def test_the_report_command_takes_the_settings(cli, figures):
    Sweep(Path("s")).add("dqn")
    Sweep(Path("t")).add("ppo")
    flags = "--metric return --margin return=9 --name 'ppo=My PPO' --width 4 --font-size 7"
    assert "My PPO ends with about the same return as DQN" in cli(f"report s t {flags}").out
    assert "Write it as in --margin auc=10" in cli("report s --margin 1 --margin 2", expect=2).err
