"""Reads each run folder into a few numbers and short curves, so that thousands fit in memory."""

import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rlexp.analysis.metrics import TRAIN_COLUMN
from rlexp.analysis.plan import Plan, Seeding
from rlexp.analysis.text import printable
from rlexp.analysis.traces import Trace, bin_means, moving_average, read_columns, trace
from rlexp.analysis.units import value_units
from rlexp.errors import UserError
from rlexp.runs.folder import RunFolder

CURVE_POINTS, AREA_POINTS = 200, 1000
LAST_EPISODES = 10
CODE = "code."  # before a module's name, where its fingerprint stands among the settings

_NO_EFFECT_ON_RESULTS = (
    "checkpoint.",
    "tensorboard.",
    "trace_rows.",
    "device.threads.",
    "device.env_processes.",
    "eval.every.",
    "env.smoothing.",
)
OF_THE_CRITIC = ("bias", "value_estimate", "value_realised")
_FAMILIES_OF_ENVS = ("gym", "atari", "minatar")
_DIVERGENCE = re.compile(r"\b(nan|infinite|diverged)\b", re.IGNORECASE)

Value = str | float
Config = dict[str, Value]


@dataclass
class RunResults:
    name: str
    status: str
    problem: str = ""
    path: Path = Path()
    seeding: Seeding | None = None  # of its sweep
    env: str = ""  # empty if the config can't be read
    method: str = ""
    seed: int = 0
    config: Config = field(default_factory=dict)
    steps: int = 0
    versions: str = ""
    code: dict[str, str] | None = None  # each user module's fingerprint, if the run recorded them
    units: str = ""  # of its Q values and bias
    bias_missing: str = ""
    updated: bool = True
    capped: bool = False
    final: dict[str, float] = field(default_factory=dict)
    curves: dict[str, Trace] = field(default_factory=dict)
    area: Trace | None = None  # under the training return, up to each step
    train_columns: Sequence[str] = ()

    @property
    def diverged(self) -> bool:
        return self.status == "failed" and bool(_DIVERGENCE.search(self.problem))

    def auc(self, span: float) -> float | None:
        """The average training return over the first `span` steps."""
        if self.area is None:
            return None
        span = min(span or math.inf, self.area.steps[-1])  # an unfinished episode has no return
        return float(np.interp(span, *self.area) / span)


def read_runs(
    found: Sequence[Path], plan: Plan, columns: Sequence[str], q_traces: bool = True
) -> list[RunResults]:
    """Those of sweeps first, in job order. `q_traces` are most of the work, and only drawn."""
    as_typed = {job: job for job in plan.jobs}
    as_typed |= {path.resolve(): path for path in found}
    top = os.path.commonpath([path.parent for path in as_typed] or [Path()])
    runs = []
    for path, typed in as_typed.items():
        name = printable(path.relative_to(top).as_posix())
        runs.append(run := RunResults(name, "damaged", path=typed, seeding=plan.seedings.get(path)))
        _read_run(run, path, plan.varied, columns, q_traces)
    return runs


def _read_run(
    run: RunResults, path: Path, varied: list[str], columns: Sequence[str], q_traces: bool
) -> None:
    if not path.is_dir():
        run.status, run.problem = "missing", "The sweep lists it, but its folder is gone."
        return
    try:
        config = RunFolder(path).config()
        variables = RunFolder(path).job().get("env_patterns")
        _identify(run, config | {"hydra.job.env_set": variables}, varied)
        info = RunFolder(path).info()
        evaluations = read_columns(path / "eval.csv")
        _read_info(run, info)
        _read_episodes(run, path, int(config["env"].get("smoothing") or 1))
        _read_evaluations(run, evaluations)
        _read_diagnostics(run, path, columns, q_traces)
        run.status, run.problem = printable(info["status"]), printable(str(info.get("error") or ""))
        if run.status == "finished" and _ended_in_nan(info, evaluations):
            run.status, run.problem = "failed", "Its final return is NaN or infinite."
        elif run.status == "finished" and not run.updated:
            run.problem = "It never updated."
    except UserError as error:
        run.problem = printable(str(error).replace(f"{path}{os.sep}", ""))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        run.problem = printable(f"config.yaml or run.json lacks a value or has a bad one: {error}")


def flatten(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Value]]:
    """Dotted keys with numbers or text. A null is the same as no key."""
    for key, value in config.items():
        name = printable(f"{prefix}{key}")
        if isinstance(value, dict):
            yield from flatten(value, f"{name}.")
        elif _is_finite_number(value):
            yield name, value
        elif isinstance(value, str):
            yield name, printable(value)
        elif value is not None:
            yield name, printable(json.dumps(value, ensure_ascii=False, default=str))


def _is_finite_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _identify(run: RunResults, config: dict[str, Any], varied: list[str]) -> None:
    run.config = {
        key: value
        for key, value in flatten(config)
        if key != "seed" and (key in varied or not f"{key}.".startswith(_NO_EFFECT_ON_RESULTS))
    }
    run.seed = int(config["seed"])
    run.method = str(run.config.get("label") or run.config["algo.name"])
    is_family = run.config["env.name"] in _FAMILIES_OF_ENVS
    run.env = str(run.config["env.id" if is_family else "env.name"])


def _read_info(run: RunResults, info: dict[str, Any]) -> None:
    run.steps = int(info.get("steps") or 0)
    run.versions = json.dumps(info.get("versions"), sort_keys=True)
    if (code := info.get("code")) is not None:
        run.code = {printable(module): printable(str(mark)) for module, mark in code.items()}
    run.units = printable(value_units(run.config, info.get("value_units")))
    run.bias_missing = printable(str(info.get("bias_missing") or ""))
    run.updated = bool(info.get("updated", True))
    final = {k: float(v) for k, v in (info.get("final") or {}).items() if _is_finite_number(v)}
    kept = [*OF_THE_CRITIC]
    kept += ["q_above_zero_share", "q_peak"] if info.get("rewards_never_positive") else []
    run.final = {metric: final[metric] for metric in kept if metric in final}
    if "return_mean" in final:
        run.final["eval_return"] = final["return_mean"]


def _ended_in_nan(info: dict[str, Any], evaluations: dict[str, np.ndarray]) -> bool:
    last = [(info.get("final") or {}).get("return_mean"), *evaluations.get("return_mean", [])[-1:]]
    return any(isinstance(value, float) and not math.isfinite(value) for value in last)


def _read_episodes(run: RunResults, path: Path, smoothing: int) -> None:
    episodes = read_columns(path / "episodes.csv")
    steps, returns = trace(episodes, "return")
    if not len(steps):
        return
    _keep_curve(run, "train_return", Trace(steps, moving_average(returns, smoothing)))
    run.final["train_return"] = float(returns[-LAST_EPISODES:].mean())
    # By length, not by the step at its end: with parallel envs, episodes overlap.
    has_lengths = "length" in episodes
    lengths = trace(episodes, "return", "length").steps if has_lengths else np.diff([0, *steps])
    knots = np.unique(np.linspace(0, len(steps), AREA_POINTS).round().astype(int))
    run.area = Trace(*(np.append(0, part.cumsum())[knots] for part in (lengths, lengths * returns)))


def _read_evaluations(run: RunResults, evaluations: dict[str, np.ndarray]) -> None:
    _keep_curve(run, "eval_return", trace(evaluations, "return_mean"))
    _keep_curve(run, "bias", trace(evaluations, "bias"))
    run.capped = bool(trace(evaluations, "capped").values[-1:].any())
    for metric in OF_THE_CRITIC:
        if metric in run.final:
            _keep_second_half(run, metric, trace(evaluations, metric))


def _read_diagnostics(run: RunResults, path: Path, columns: Sequence[str], q_traces: bool) -> None:
    if q_traces:
        q_values = read_columns(path / "q_values.csv", about_rows=2 * CURVE_POINTS)
        _keep_curve(run, "max_q", trace(q_values, "max_q_smoothed"))
    diagnostics = read_columns(path / "train.csv") if columns else {}
    run.train_columns = [column for column in diagnostics if column != "step"]
    for column in columns:
        _keep_curve(run, TRAIN_COLUMN + column, trace(diagnostics, column))
        _keep_second_half(run, TRAIN_COLUMN + column, trace(diagnostics, column))


def _keep_curve(run: RunResults, name: str, line: Trace) -> None:
    if len(line.steps):
        run.curves[name] = bin_means(line, CURVE_POINTS)


def _keep_second_half(run: RunResults, metric: str, line: Trace) -> None:
    """The last value alone catches a policy that flickers at one moment, and is mostly noise."""
    if len(line.steps):
        run.final[metric] = float(line.values[line.steps > line.steps[-1] / 2].mean())
