"""`rlexp tune`, from what is typed to the winners."""

import json
import shutil
from pathlib import Path

import pandas as pd
import psutil
import pytest
import yaml
from cli.harness import (
    ALGOS,
    CONTINUOUS_ONLY,
    REPO,
    SCRIPTED,
    TRUST,
    assert_same_run,
    config,
    interrupt,
    jobs,
    started,
    wait_until,
)

import rlexp
from rlexp.launch.searching import Searcher
from rlexp.search.record import FIRST_SEED, Search

TUNE = "tune experiment=smoke steps=200 seed=0,1 network.hidden=[8]"
RANGES = "search=null search.algo.lr=log(1e-4,1) search.algo.epsilon=uniform(0.1,0.9)"
TWELVE = f"{TUNE} {RANGES} trials=12 tune.round=5 tune.seeds=1,2,3 tune.sampler=tpe"
TINY = f"{TUNE} trials=3 tune.seeds=1 device.capture=false steps=110"


def methods(folder):
    return Search.read(Path(folder)).methods


def trial_runs(folder):
    return sorted(Path(folder).glob(".trials/*/trial=*"))


@pytest.fixture
def planned(cli, monkeypatch):
    """The spaces of a search, which is checked but not run."""

    def stop(*_):
        raise KeyboardInterrupt

    def plan(line):
        shutil.rmtree("s", ignore_errors=True)
        result = cli(f"tune experiment=smoke {line} hydra.sweep.dir=s", expect=130)
        return {method.name: method.space for method in methods("s")}, result.err

    shutil.copytree(REPO / "examples", ".", dirs_exist_ok=True)
    monkeypatch.setattr(Searcher, "run", stop)
    return plan


def test_kills_and_workers_change_nothing(cli):
    cli(f"{TWELVE} workers=1 hydra.sweep.dir=whole")
    line = f"{TWELVE} workers=2 hydra.sweep.dir=broken"
    for runs, kill in ((2, True), (7, False), (9, True), (15, True)):
        with started(line) as process:
            wait_until(lambda n=runs: len([*Path("broken").glob(".trials/*/*/run.json")]) >= n)
            if kill:  # the workers first, so that the search may even see them die
                for victim in [*psutil.Process(process.pid).children(), process]:
                    victim.kill()
            else:
                interrupt(process)
            process.join(180)
        assert process.exitcode and not Path("broken/best").exists()
        line = "resume broken workers=3"
    Path("conf/preset/textbook").mkdir(parents=True)
    Path("conf/preset/textbook/dqn.yaml").write_text("cartpole: {algo: {gamma: 0.1}}")
    cli(line)
    assert methods("broken") == methods("whole")
    assert len({trial.scores[0][0] for trial in methods("whole")[0].trials}) > 6
    assert Path("broken/best/dqn.yaml").read_text() == Path("whole/best/dqn.yaml").read_text()
    for name in jobs("whole"):
        assert_same_run(f"whole/{name}", f"broken/{name}")


@pytest.mark.slow
def test_a_variant_against_its_parent_on_two_envs(cli, figures):
    shutil.copytree(REPO / "examples", ".", dirs_exist_ok=True)
    ranges = "search.network.hidden=[4,4],[6,6] search.algo.omega=log(1,2)"
    result = cli(f"{TINY} algo=dqn,mellow env=cartpole,corridor {ranges} hydra.sweep.dir=s")
    assert "search.algo.omega doesn't apply to dqn" in result.err and "won among 3" in result.out

    trials = [config(run) for run in trial_runs("s")]
    assert len(trials) == 2 * 2 * 3 and {c["seed"] for c in trials} == {FIRST_SEED}
    assert {len(c["network"]["hidden"]) for c in trials} == {1, 2}
    assert len({c["algo"].get("omega") for c in trials}) == 1 + 3
    kept = {path.suffix for run in trial_runs("s") for path in run.glob("[!.]*")}
    assert ".png" not in kept and not list(Path("s/.trials").rglob("checkpoint"))

    runs = pd.read_csv("s/report/runs.csv")
    assert sorted(runs.seed) == [0] * 4 + [1] * 4
    table = pd.read_csv("s/report/trials.csv")
    winner = table.query("status == 'winner' and method == 'mellow'").iloc[0]
    assert winner.score == table.query("method == 'mellow'").score.max()
    assert config("s/algo=mellow,env=corridor,seed=1")["algo"]["omega"] == winner["algo.omega"]
    page = Path("s/report/index.html").read_text(encoding="utf-8")
    assert "The search&#39;s progress" in page and "score against each setting" in page

    trust = "--import mellow --import corridor"
    cli(f"train --config s/best/mellow.corridor.yaml seed=1 {trust} hydra.run.dir=again")
    assert_same_run("again", "s/algo=mellow,env=corridor,seed=1")
    assert Path("s/best/dqn.yaml").read_text() == Path("s/best/dqn.cartpole.yaml").read_text()


def test_the_first_trial_is_the_preset_and_a_lone_winner_meets_it(cli):
    line = f"{SCRIPTED} experiment=smoke steps=600 algo.lr=0.03 algo.epsilon=1"
    search = "search=null search.algo.epsilon=0,0.01 trials=2 tune.seeds=1 tune.metrics=auc"
    cli(f"tune {line} {search} seed=3,4 hydra.sweep.dir=s")
    cli(f"train {line} seed={FIRST_SEED} hydra.run.dir=alone")
    episodes = pd.read_csv("alone/episodes.csv")
    assert episodes.equals(pd.read_csv(trial_runs("s")[0] / "episodes.csv"))
    assert methods("s")[0].trials[0].scores == [[pytest.approx(episodes["return"].mean())]]
    assert [config(f"s/{name}")["algo"]["epsilon"] > 0.5 for name in jobs("s")] == [1, 1, 0, 0]
    cli(f"resume s seed=5 {TRUST}")
    assert len(jobs("s")) == 6
    assert "no search may go on" in cli(f"resume s trials=9 {TRUST}", expect=2).err


def test_a_held_out_env_is_what_trials_are_scored_on(cli):
    cli(f"{TINY} eval.env.max_episode_steps=3 hydra.sweep.dir=s")
    assert [trial.scores for trial in methods("s")[0].trials] == [[[3]]] * 3
    assert config(f"s/{jobs('s')[0]}")["eval"]["env"] == {"max_episode_steps": 3}


def test_failed_trials_are_survived_unless_all_fail(cli):
    line = f"{TINY} {SCRIPTED} env.kwargs.at=105 search=null"
    cli(f"{line} trials=6 search.env.kwargs.fault=null,raise,nan_reward,die hydra.sweep.dir=s")
    (method,) = methods("s")
    assert [bool(t.error) for t in method.trials] == [any(t.values.values()) for t in method.trials]
    assert len({trial.error for trial in method.trials}) > 2
    assert "trials of dqn failed" in " ".join(rlexp.load("s")._analysis.cautions)

    line += " env.kwargs.fault=raise search.algo.lr=0.1,0.2 trials=4 tune.round=2"
    error = cli(f"{line} hydra.sweep.dir=all", expect=1).err
    assert "Every trial of dqn failed" in error and "2 of 2: ZeroDivisionError: the sim" in error
    assert error.endswith(f"Continue with: rlexp resume all {TRUST}\n")
    assert json.loads(cli("ls all --json").out)[0]["status"] == "failed"
    Path("mended").touch()
    cli(f"resume all {TRUST}")
    assert [len(trial.scores) for trial in methods("all")[0].trials] == [1] * 4


@pytest.mark.slow
def test_every_algorithm_has_a_space(planned):
    others = ",".join(algo for algo in ALGOS if algo not in CONTINUOUS_ONLY)
    spaces = planned(f"algo={others} seed=0,1")[0]
    spaces |= planned(f"algo={','.join(CONTINUOUS_ONLY)} env=pendulum seed=0,1")[0]
    assert sorted(spaces) == ALGOS and all(len(space) >= 3 for space in spaces.values())
    assert "algo.critic_lr" in spaces["actor_critic"].keys() - spaces["reinforce"].keys()
    assert "algo.epsilon" in spaces["c51"].keys() - spaces["rainbow"].keys()
    assert spaces["dqn"]["algo.target_every"].whole and not spaces["dqn"]["algo.lr"].whole


def test_a_space_is_inherited_and_can_be_changed(planned):
    Path("conf/experiment/e.yaml").write_text(
        "search: {algo.batch_size: [8, 16], algo: {n_step: null}}"
    )
    typed = "algo.gamma=0.9 search.algo.lr=0.3,0.1 ~search.algo.epsilon"
    typed += " search.algo.prioritised=true,false search.algo.priority_exponent=uniform(0,1)"
    typed += " search.algo.tau=tag(log,interval(0.1,1))"
    spaces, _ = planned(f"algo=dqn,mellow experiment=e {typed}")
    assert str(spaces["dqn"]["algo.tau"]) == "log(0.1,1)"
    assert spaces["mellow"].keys() - spaces["dqn"].keys() == {"algo.omega"}
    space = spaces["mellow"]
    assert not {"algo.gamma", "algo.epsilon", "algo.n_step"} & space.keys()
    assert {"algo.target_every", "algo.batch_size", "algo.epsilon_decay_steps"} < space.keys()
    assert space["algo.lr"].values == [0.1, 0.3] and space["algo.priority_exponent"].walls == [0, 1]
    Path("conf/search/mellow.yaml").write_text("search: {algo: {omega: [1, 2]}}")
    assert planned("algo=mellow seed=0,1")[0]["mellow"]["algo.omega"].values == [1, 2]
    assert "no range covers maxmin's own" in planned("algo=maxmin")[1]


def test_only_a_setting_that_counts_gets_whole_numbers(planned):
    ranges = "search.env.kwargs.offset=uniform(0,1) search.network.hidden=log(4,16)"
    space = planned(f"{SCRIPTED} {ranges} search.algo.max_grad_norm=log(1,10) seed=0,1")[0]["dqn"]
    assert space["env.kwargs.offset"].value_at(0.6) == 0.6
    assert (space["network.hidden"].value_at(0.5), space["algo.max_grad_norm"].value_at(0.5)) == (
        8,
        3.16,
    )


def test_the_report_warns_of_what_the_search_did_not_hold_equal(cli):
    Path("mine.py").write_text("from rlexp.algos import DQN\nclass Mine(DQN): ...")
    ranges = "search=null search.algo.lr=0.1,0.2 search.env.kwargs.offset=1,2"
    cli(f"{TINY} {SCRIPTED} algo=dqn,mine:Mine {ranges} hydra.sweep.dir=all/s")
    for run in Path("all/s").glob("algo=Mine*/config.yaml"):
        settings = yaml.safe_load(run.read_text())
        settings["algo"]["lr"], settings["env"]["kwargs"] = 0.5, {"offset": 9}
        run.write_text(yaml.safe_dump(settings))
    search = Search.read(Path("all/s"))
    search.code["mine"] = ["earlier"]
    search.write(Path("all/s"))
    cautions = " ".join(rlexp.load("all")._analysis.cautions)
    assert "mine was edited after the search began" in cautions
    assert "env.kwargs.offset (9 against" in cautions and "algo.lr (0.5" not in cautions
    for seed in (0, 1):
        shutil.move(f"all/s/algo=dqn,seed={seed}", f"all/loose_{seed}")
    assert "also differ in algo.lr" in " ".join(rlexp.load("all")._analysis.cautions)


def test_an_experiments_cases_are_methods(planned):
    cases = '["algo=dqn label=plain", "algo=dqn algo.n_step=3 label=../three"]'
    Path("conf/experiment/e.yaml").write_text(f"cases: {cases}")
    spaces, _ = planned("experiment=e seed=0,1")
    assert spaces["plain"].keys() - spaces["../three"].keys() == {"algo.n_step"}
    assert {path.name for path in Path("s/.trials").iterdir()} == {"plain", "_three"}


REFUSALS = {
    "search.algo.lr=log(1e-2,1e-4)": "first number must be below its second",
    "search.algo.lr=log(0,1)": "a log range must lie above 0",
    "search.algo.lr=log(1e-3)": "it needs two numbers",
    "search.algo.lr=normal(0,1)": "write a range as log(1e-4,1e-2)",
    "search.algo.lr=1e-3": "To hold it there, write algo.lr=1e-3",
    "search.algo.gamma=uniform(0.9,1.5)": "uniform(0.9,1.5) won't do. algo.gamma=1.5",
    "search.algo.n_step=uniform(0.5,3)": "algo.n_step=0.5 won't do",
    "search.algo.clip=0.1,0.2": "dqn has no setting algo.clip",
    "search.algo.gama=0.1,0.2": "Did you mean algo.gamma?",
    "search.algo.atoms=11,21": "algo.atoms has no effect here",
    "search.network.width=8,16": "There is no setting network.width",
    "search.lr=0.1,0.2": "Did you mean search.algo.lr?",
    "search.eval.episodes=1,2": "only algo.*, network.* and env.* can",
    "search=null": "dqn has nothing to search",
    "algo.lr=0.1,0.2": "write search.algo.lr=",
    "algo.tau=1 algo.epsilon=${.tau} search.algo.tau=0.5,1": "no other key can follow ${.tau}",
    "algo.lr=log(1,2)": 'Did you mean "search.algo.lr=log(1,2)"?',
    "n_trials=3": "Did you mean trials?",
    "trials=0": "trials=0 won't do",
    "tune.seeds=3,1": "should rise",
    "tune.metrics=return eval.episodes=0": "needs an evaluation",
    f"seed=1,{FIRST_SEED}": "Trials run on the seeds from",
}


@pytest.mark.parametrize("typed", REFUSALS)
def test_a_bad_search_is_refused_before_it_trains(cli, typed):
    assert REFUSALS[typed] in cli(f"{TUNE} {typed}", expect=2).err
    assert not Path("outputs").exists()


def test_train_points_to_tune(cli):
    assert "It is for `rlexp tune`" in cli("train -m search.algo.lr=log(1,2)", expect=2).err
