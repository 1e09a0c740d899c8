"""Reads each run folder into a few numbers and short curves, so that thousands fit in memory."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlexp.analysis.text import printable
from rlexp.analysis.traces import Trace, bin_means, moving_average, read_columns, trace
from rlexp.analysis.units import value_units
from rlexp.errors import UserError
from rlexp.runs.folder import RunFolder, find_runs, read_mapping

CURVE_POINTS = 200
LAST_EPISODES = 10
TRAIN_COLUMN = "train/"  # before the name of a curve from train.csv
CODE = "code."  # before a module's name, where its fingerprint stands among the settings

_NO_EFFECT_ON_RESULTS = (
    "checkpoint.",
    "tensorboard.",
    "device.threads.",
    "eval.every.",
    "env.smoothing.",
    "seed.",
)
_OF_THE_CRITIC = ("bias", "value_estimate", "value_realised")
_FAMILIES_OF_ENVS = ("gym", "atari", "minatar")

Value = str | float
Config = dict[str, Value]


@dataclass
class RunResults:
    name: str
    status: str
    problem: str = ""
    env: str = ""  # empty if the config can't be read
    method: str = ""
    seed: int = 0
    config: Config = field(default_factory=dict)
    steps: int = 0
    versions: str = ""
    code: dict[str, str] | None = None  # each user module's fingerprint, if the run recorded them
    units: str = ""  # of its Q values and bias
    bias_missing: str = ""
    capped: bool = False
    final: dict[str, float] = field(default_factory=dict)
    curves: dict[str, Trace] = field(default_factory=dict)
    train_columns: Sequence[str] = ()


@dataclass
class Plan:
    """What the sweep.json files ask of the report."""

    names: list[str] = field(default_factory=list)
    varied: list[str] = field(default_factory=list)
    jobs: list[Path] = field(default_factory=list)
    baseline: str | None = None
    columns: list[str] = field(default_factory=list)
    estimator_figure: bool = False
    references: list[dict[str, Any]] = field(default_factory=list)

    def add(self, sweep_file: Path) -> None:
        sweep = read_mapping(sweep_file)
        wishes = sweep.get("report") or {}
        self.names += [sweep["name"]] if sweep.get("name") else []
        self.varied += sweep.get("varied") or []
        self.jobs += [sweep_file.parent / name for name in sweep.get("runs") or []]
        self.baseline = self.baseline or wishes.get("baseline")
        self.columns += wishes.get("columns") or []
        self.estimator_figure |= bool(wishes.get("estimator_figure"))
        self.references += [r for r in wishes.get("references") or [] if r not in self.references]


def load(folders: Sequence[Path], columns: Sequence[str]) -> tuple[list[RunResults], Plan]:
    """All runs below `folders`: those of sweeps first, in job order."""
    roots = [folder.resolve() for folder in folders]
    found = [run.path.resolve() for folder in folders for run in find_runs(folder)]
    plan = Plan()
    for parent in dict.fromkeys(path.parent for path in found):
        if (parent / "sweep.json").exists() and any(map(parent.is_relative_to, roots)):
            plan.add(parent / "sweep.json")
    paths = list(dict.fromkeys([*plan.jobs, *found]))
    top = os.path.commonpath([path.parent for path in paths])
    runs = [read_run(p, str(p.relative_to(top)), [*plan.columns, *columns]) for p in paths]
    return runs, plan


def read_run(path: Path, name: str, columns: Sequence[str]) -> RunResults:
    run = RunResults(printable(name), "damaged")
    if not path.is_dir():
        run.status, run.problem = "missing", "The sweep lists it, but its folder is gone."
        return run
    try:
        config = RunFolder(path).config()
        _identify(run, config)
        info = RunFolder(path).info()
        _read_results(run, info)
        _read_curves(run, path, int(config["env"].get("smoothing") or 1), columns)
        run.status, run.problem = printable(info["status"]), printable(str(info.get("error") or ""))
    except UserError as error:
        run.problem = printable(str(error).replace(f"{path}{os.sep}", ""))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        run.problem = printable(f"config.yaml or run.json lacks a value or has a bad one: {error}")
    return run


def flatten(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Value]]:
    """Dotted keys with numbers or text. A null is the same as no key."""
    for key, value in config.items():
        name = printable(f"{prefix}{key}")
        if value is None or f"{name}.".startswith(_NO_EFFECT_ON_RESULTS):
            continue
        if isinstance(value, dict):
            yield from flatten(value, f"{name}.")
        elif _is_finite_number(value):
            yield name, value
        elif isinstance(value, str):
            yield name, printable(value)
        else:
            yield name, printable(json.dumps(value, ensure_ascii=False, default=str))


def _is_finite_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _identify(run: RunResults, config: dict[str, Any]) -> None:
    run.config = dict(flatten(config))
    run.seed = int(config["seed"])
    run.method = str(run.config.get("label") or run.config["algo.name"])
    is_family = run.config["env.name"] in _FAMILIES_OF_ENVS
    run.env = str(run.config["env.id" if is_family else "env.name"])


def _read_results(run: RunResults, info: dict[str, Any]) -> None:
    run.steps = int(info.get("steps") or 0)
    run.versions = json.dumps(info.get("versions"), sort_keys=True)
    if (code := info.get("code")) is not None:
        run.code = {printable(module): printable(str(mark)) for module, mark in code.items()}
    run.units = printable(value_units(run.config, info.get("value_units")))
    run.bias_missing = printable(str(info.get("bias_missing") or ""))
    final = {k: float(v) for k, v in (info.get("final") or {}).items() if _is_finite_number(v)}
    kept = [*_OF_THE_CRITIC]
    kept += ["q_above_zero_share", "q_peak"] if info.get("rewards_never_positive") else []
    run.final = {metric: final[metric] for metric in kept if metric in final}
    if "return_mean" in final:
        run.final["eval_return"] = final["return_mean"]


def _read_curves(run: RunResults, path: Path, smoothing: int, columns: Sequence[str]) -> None:
    returns = trace(read_columns(path / "episodes.csv"), "return")
    q_values = read_columns(path / "q_values.csv", about_rows=2 * CURVE_POINTS)
    evaluations = read_columns(path / "eval.csv")
    diagnostics = read_columns(path / "train.csv") if columns else {}
    curves = {
        "train_return": Trace(returns.steps, moving_average(returns.values, smoothing)),
        "eval_return": trace(evaluations, "return_mean"),
        "max_q": trace(q_values, "max_q_smoothed"),
        "bias": trace(evaluations, "bias"),
        **{TRAIN_COLUMN + column: trace(diagnostics, column) for column in columns},
    }
    run.curves = {k: bin_means(line, CURVE_POINTS) for k, line in curves.items() if len(line.steps)}
    run.train_columns = [column for column in diagnostics if column != "step"]
    run.capped = bool(trace(evaluations, "capped").values[-1:].any())
    for metric in _OF_THE_CRITIC:
        # One evaluation catches a policy that flickers at one moment, which drowns any difference.
        line = trace(evaluations, metric)
        if metric in run.final and len(line.steps):
            run.final[metric] = float(line.values[line.steps > line.steps[-1] / 2].mean())
    if len(returns.values):
        run.final["train_return"] = float(returns.values[-LAST_EPISODES:].mean())
