"""Hydra's own keys work as Hydra documents them, or are refused."""

import json
import logging
import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from cli.harness import SMOKE, config, info, jobs

import rlexp
from rlexp.runs.folder import RunFolder

SHORT = f"{SMOKE} steps=5"
MINE = """
import json, logging, os
import gymnasium as gym
from hydra.experimental.callback import Callback

class Short(gym.Wrapper):
    def __init__(self, env):
        super().__init__(gym.wrappers.TimeLimit(env, int(os.environ["POLE_STEPS"])))
        logging.getLogger("mine").debug("a detail")
        logging.getLogger("mine").info("making a pole")

AT_IMPORT = os.environ.get("POLE_STEPS", "5")

class Early(gym.wrappers.TimeLimit):
    def __init__(self, env):
        super().__init__(env, int(AT_IMPORT))

class Diary(Callback):
    def __init__(self, name="one"):
        self.name = name
    def note(self, event, **facts):
        with open("diary", "a") as file:
            print(json.dumps({"event": event, "name": self.name} | facts), file=file)
    def on_run_start(self, config, **_): self.note("run_start")
    def on_run_end(self, config, job_return, **_): self.note("run_end")
    def on_multirun_start(self, config, **_): self.note("multirun_start")
    def on_multirun_end(self, config, **_): self.note("multirun_end")
    def on_job_start(self, config, **_):
        self.note("job_start", seed=config.seed, lr=config.algo.lr, num=config.hydra.job.num,
                  folder=config.hydra.runtime.output_dir)
    def on_job_end(self, config, job_return, **_):
        self.note("job_end", status=job_return.status.name, overrides=job_return.overrides,
                  value=str(job_return._return_value))

class Broken(Callback):
    def on_job_start(self, config, **_): 1 / 0
"""
SHORT_POLE = "'env.wrappers=[{name:mine:Short}]'"
EARLY_POLE = SHORT_POLE.replace("Short", "Early")
DIARY = "+hydra.callbacks.diary._target_=mine.Diary"


@pytest.fixture
def mine(cli):
    Path("mine.py").write_text(MINE)
    yield
    sys.modules.pop("mine", None)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def diary():
    return [json.loads(line) for line in Path("diary").read_text().splitlines()]


def episode_length(run):
    return rlexp.load(run).episodes.length[0]


@pytest.mark.parametrize("entry", ["file://lab/conf", "lab/conf", "pkg://lab.conf"])
def test_searchpath_adds_groups_and_presets(cli, entry):
    write("lab/conf/algo/ours.yaml", "defaults: [dqn, _self_]\npresets: [dqn, ours]")
    write("lab/conf/preset/tuned/ours.yaml", "default: {algo: {gamma: 0.5}}")
    write("lab/conf/algo/dqn.yaml", "this: is hidden by rlexp's own")
    cli(f"{SHORT} -m algo=ours,dqn hydra.searchpath=[{entry}] hydra.sweep.dir=s")
    assert config("s/algo=ours")["algo"]["gamma"] == 0.5 != config("s/algo=dqn")["algo"]["gamma"]


def test_env_set_reaches_a_run_and_is_asked_for_afterwards(cli, mine, monkeypatch):
    cli(f"{SHORT} {SHORT_POLE} +hydra.job.env_set.POLE_STEPS=3 hydra.run.dir=a")
    assert episode_length("a") == 3 and "POLE_STEPS" not in os.environ
    monkeypatch.setenv("POLE_STEPS", "4")
    for line in ("resume a steps=9", "eval a", "train --config a/config.yaml"):
        assert "'POLE_STEPS' set to '3'" in cli(f"{line} --import mine", expect=2).err
    monkeypatch.setenv("POLE_STEPS", "3")
    cli("resume a steps=9 --import mine")
    cli("train --config a/config.yaml --import mine hydra.run.dir=b")
    assert RunFolder(Path("b")).job()["env_set"] == {"POLE_STEPS": "3"}


def test_a_module_with_a_callback_is_imported_under_the_variables(cli, mine):
    cli(f"{SHORT} {EARLY_POLE} {DIARY} +hydra.job.env_set.POLE_STEPS=3 hydra.run.dir=a")
    assert episode_length("a") == 3
    again = cli(f"{SHORT} {EARLY_POLE} +hydra.job.env_set.POLE_STEPS=2")
    assert "mine was imported under another" in again.err


def test_a_sweep_is_resumed_with_its_variables_typed_again(cli, mine):
    typed = "+hydra.job.env_set.POLE_STEPS=${seed}"
    cli(f"{SHORT} -m seed=2 {SHORT_POLE} {typed} hydra.sweep.dir=s")
    cli("resume s steps=9 --import mine", expect=2)
    cli(f"resume s steps=9 {typed} --import mine")
    assert rlexp.load(f"s/{jobs('s')[0]}").episodes.length.tolist() == [2] * 4


@pytest.mark.parametrize(
    "launcher",
    ["basic", pytest.param("submitit_local", marks=pytest.mark.posix("submitit needs SIGUSR2"))],
)
def test_an_experiment_gives_each_job_its_variables_and_callbacks(cli, mine, launcher):
    hydra = {
        "job": {"env_set": {"POLE_STEPS": "0${seed}"}},
        "callbacks": {"diary": {"_target_": "mine.Diary"}},
    }
    write(
        "conf/experiment/e.yaml",
        yaml.dump({"defaults": ["smoke", "_self_"], "seed": 1, "hydra": hydra}),
    )
    seeds = [2, 3] if launcher == "basic" else [2]
    where = "workers=1" if launcher == "basic" else f"hydra/launcher={launcher}"
    typed = f"seed={','.join(map(str, seeds))} {where}"
    pole = EARLY_POLE if launcher == "basic" else SHORT_POLE
    cli(f"train -m experiment=e steps=5 {pole} {typed} hydra.sweep.dir=s")
    runs = [Path("s", name).resolve() for name in jobs("s")]
    assert [episode_length(run) for run in runs] == seeds
    expected = ["multirun_start", *["job_start", "job_end"] * len(seeds), "multirun_end"]
    assert [entry["event"] for entry in diary()] == expected
    starts = [(e["seed"], e["num"], Path(e["folder"])) for e in diary() if "num" in e]
    assert starts == list(zip(seeds, range(2), runs, strict=False))


def test_env_copy_is_not_saved_in_a_run(cli, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    cli(f"{SHORT} hydra.job.env_copy=[MY_KEY] hydra.run.dir=a")
    assert "secret" not in Path("a/job.json").read_text()
    monkeypatch.delenv("MY_KEY")
    assert "variable 'MY_KEY' set." in cli("resume a steps=9", expect=2).err


def test_a_copied_preset_goes_by_its_files_name(cli):
    write("conf/preset/mine.yaml", "name: tuned")
    write("conf/preset/mine/dqn.yaml", "default: {algo: {lr: 0.123}}")
    assert "lr: 0.123" in cli("train preset=mine --cfg job").out


def test_a_runs_folder_is_named_after_its_final_config(cli):
    cli(f"{SHORT} env.id=Acrobot-v1 hydra.run.dir=${{env.name}}/gamma=${{algo.gamma}}")
    (run,) = Path("gym").iterdir()
    assert run.name == f"gamma={config(run)['algo']['gamma']}"


def test_a_callers_own_log_goes_on(cli):
    handler = logging.FileHandler("own.log", mode="w")
    rlexp.train("experiment=smoke steps=5 hydra/job_logging=default")
    handler.emit(logging.makeLogRecord({"msg": "afterwards"}))
    handler.close()
    assert "afterwards" in Path("own.log").read_text()


def test_callbacks_nest_around_a_run(cli, mine):
    second = "+hydra.callbacks.second={_target_:mine.Diary,name:two}"
    cli(f"{SHORT} algo.lr=0.5 {DIARY} {second} hydra.run.dir=a")
    assert [f"{entry['event']} {entry['name']}" for entry in diary()] == [
        *("run_start one", "run_start two", "job_start one", "job_start two"),
        *("job_end two", "job_end one", "run_end two", "run_end one"),
    ]
    start, end = diary()[2], diary()[4]
    assert start["lr"] == 0.5 and end["overrides"] == ["experiment=smoke", "steps=5", "algo.lr=0.5"]
    assert end["status"] == "COMPLETED" and str(info("a")["final"]) in end["value"]


def test_a_callback_hears_of_a_failure(cli, mine):
    broken = "env=gym env.id=cli.scripted:Scripted-v0 env.kwargs.fault=raise"
    cli(f"{SMOKE} {broken} {DIARY}", expect=1)
    assert diary()[2]["status"] == "FAILED" and "the simulator broke" in diary()[2]["value"]


@pytest.mark.parametrize("flag", ["", "-m"])
def test_a_callback_that_raises_only_warns(cli, mine, flag):
    error = cli(f"{SHORT} {flag} +hydra.callbacks.b._target_=mine.Broken").err
    assert "Broken.on_job_start raised ZeroDivision" in error


def test_override_dirname_names_a_run(cli):
    style = "hydra.job.config.override_dirname"
    cli(
        f"{SHORT} algo=ppo seed=1 hydra.run.dir=r/${{hydra.job.override_dirname}}/${{seed}} "
        f"{style}.exclude_keys=[seed,label] {style}.kv_sep=- label=${{hydra:job.override_dirname}}"
    )
    name = "algo-ppo,experiment-smoke,steps-5"
    assert config(f"r/{name}/1")["label"] == name


def test_subdir_lays_out_a_sweep_that_resumes_and_reports(cli, figures):
    cli(
        f"{SHORT} -m seed=3,4 hydra.sweep.dir=s hydra.job.config.override_dirname.exclude_keys="
        "[seed,experiment] hydra.sweep.subdir=${hydra.job.override_dirname}/n=${hydra:job.num}"
    )
    assert jobs("s") == ["steps=5/n=0", "steps=5/n=1"] and config("s/steps=5/n=1")["seed"] == 4
    assert Path("s/report/runs.csv").read_text(encoding="utf-8").count("finished") == 2
    shutil.move("s/steps=5/n=1", "moved")
    write("s/steps=5/n=1/config.yaml", Path("moved/config.yaml").read_text())  # as if unstarted
    cli("resume s")
    assert info("s/steps=5/n=1")["status"] == "finished"


def test_logging_verbose_and_output_subdir(cli, mine, monkeypatch):
    monkeypatch.setenv("POLE_STEPS", "3")
    handlers, line = logging.getLogger().handlers[:], f"{SHORT} {SHORT_POLE}"
    assert "pole" not in cli(line).out
    cli(f"{line} hydra/job_logging=default hydra.output_subdir=.hydra hydra.run.dir=a")
    assert "making a pole" in (log := Path("a/rlexp.log").read_text()) and "a detail" not in log
    assert "steps=5" in yaml.safe_load(Path("a/.hydra/overrides.yaml").read_bytes())
    assert "a detail" in cli(f"{line} hydra.verbose=mine").out
    logging.getLogger("mine").setLevel(logging.NOTSET)
    assert logging.getLogger().handlers == handlers and Path("a/rlexp.log").read_text() == log


REFUSED = {
    "hydra.job.chdir=true": "Drop hydra.job.chdir",
    "hydra.help.header=hello": "hydra.help.header has no effect",
    "hydra.job.num=3": "hydra.job.num has no effect",
    "+hydra.mine=3": "hydra.mine has no effect",
    "hydra.searchpath=[file://nowhere]": "no folder file://nowhere",
    "hydra.searchpath=[pkg://nowhere]": "Can't import nowhere",
    "hydra.job.env_copy=[NOT_SET]": "'NOT_SET' isn't set",
    "+hydra.job.env_set.A=${nothing}": "nothing",
    "+hydra.callbacks.a._target_=nowhere.A": "Can't import nowhere",
    "+hydra.callbacks.a._target_=json.Nothing": "hydra.callbacks.a:",
    "+hydra.callbacks.a.name=b": "needs a _target_",
    "hydra.sweep.subdir=a": "Add -m",
    "label=${hydra:runtime.output_dir}": "isn't known yet",
    "-m hydra/sweeper=optuna": "use `rlexp tune`",
    "-m hydra.job.name=a,b": "can't be swept",
    "hydra.output_subdir=.": "Give a new name",
    "-m algo=dqn,ppo hydra.sweep.dir=${algo.name}": "Move it to hydra.sweep.subdir",
    "-m workers=2 hydra/launcher=submitit_local": "workers is for the local pool",
    "-m hydra.mode=RUN": "Drop one of them",
    "-m seed=0,1 hydra.sweep.subdir=../${seed}": "a plain folder inside the sweep",
    "-m seed=0,1 hydra.sweep.subdir=report": "a plain folder inside the sweep",
}


@pytest.mark.parametrize(("typed", "words"), REFUSED.items())
def test_a_typed_key_is_refused(cli, typed, words):
    assert words in cli(f"{SHORT} {typed}", expect=2).err
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("hydra: {job: {chdir: true}}", "Drop hydra.job.chdir"),
        ("hydra: {help: {header: hello}}", "Drop hydra.help"),
        ("hydra: {sweeper: {params: {hydra.job.name: 'a,b'}}}", "can't be swept"),
        ("cases: [algo=dqn +hydra.job.env_set.A=1]", "can't be swept"),
        ("defaults: [{override /hydra/sweeper: optuna}]", "only Hydra's basic sweeper"),
        ("hydra: {sweeper: {_target_: hydra_plugins.ax.AxSweeper}}", "only Hydra's basic sweeper"),
    ],
)
def test_a_key_in_a_file_is_refused(cli, content, words):
    write("conf/experiment/e.yaml", content)
    assert words in cli("train -m experiment=e", expect=2).err


def test_an_experiment_that_sets_up_a_sweep_isnt_run_once_by_mistake(cli):
    write("conf/experiment/e.yaml", "steps: 5\nhydra: {sweeper: {params: {seed: '0,1'}}}")
    assert "Add -m" in cli("train experiment=e", expect=2).err
    cli("train experiment=e hydra.mode=RUN")


def test_a_resume_refuses_what_it_would_ignore(cli):
    cli(f"{SHORT} -m hydra.sweep.dir=s")
    assert "no effect on a resume" in cli("resume s hydra.sweep.dir=t", expect=2).err
