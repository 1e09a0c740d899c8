"""What each subcommand does and prints. Each imports only what it needs, and returns its status."""

import gc
import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from rlexp.errors import UserError
from rlexp.plugins import require_trust, user_modules
from rlexp.runs.folder import RunFolder, find_runs, read_mapping, resume_command

FAILED, INTERRUPTED = 1, 130


@contextmanager
def _large_imports() -> Iterator[None]:
    """Their objects all stay, and searching them for garbage would take a tenth of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def train(arguments: Namespace) -> int:
    with _large_imports():
        from rlexp.config.compose import Composer
        from rlexp.launch import Request, train_one

    base = read_mapping(arguments.config) if arguments.config else None
    require_trust([base] if base else [], arguments.imports)
    request = Request(arguments.overrides, Composer(arguments.config_dir, base))
    if arguments.cfg:
        config = request.shown(arguments.cfg)
        print(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), end="")
        return 0
    if not (arguments.multirun or request.is_study):
        return _close_run(*train_one(request))

    from rlexp.sweep.launcher import make_launcher

    launcher = make_launcher(request)
    return _close_sweep(launcher.folder, launcher.sweep)


def resume(arguments: Namespace) -> int:
    with _large_imports():
        from rlexp.config.arguments import is_for_hydra, key_of, tidy
        from rlexp.launch import run_with_bar
        from rlexp.resuming import prepare_resume
        from rlexp.sweep.launcher import resume_launcher

    folder, runs = arguments.folder, find_runs(arguments.folder)
    overrides = tidy(arguments.overrides)
    where = [o for o in overrides if key_of(o) == "workers" or is_for_hydra(o)]
    changes = [o for o in overrides if o not in where]
    if runs[0].path != folder:
        launch = resume_launcher(where, folder)
        work = prepare_resume(runs, changes, arguments.imports)
        return _close_sweep(folder, lambda: launch(work) if work else {})
    if where:
        raise UserError(f"{key_of(where[0])} is for sweeps, and {folder} is one run. Drop it.")
    if work := prepare_resume(runs, changes, arguments.imports):
        return _close_run(runs[0], run_with_bar(runs[0], work[runs[0]].config))
    print(f"{folder} has finished. To go on, give a larger budget: steps=... or episodes=...")
    return 0


def report(arguments: Namespace) -> int:
    _print_report(arguments.folders, arguments.out, arguments.baseline, arguments.column)
    return 0


def eval(arguments: Namespace) -> int:
    with _large_imports():
        import rlexp.policy

    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # a video needs no window
    run = rlexp.load(arguments.folder, imports=arguments.imports)
    policy = run.load_policy(arguments.best, arguments.device)
    video = policy.record(run.path / "episode.mp4", arguments.seed) if arguments.video else None
    result = policy.evaluate(arguments.episodes, arguments.seed)
    if arguments.json:
        print(json.dumps(result | {"video": video and str(video)}))
        return 0
    interval = (
        ", 95% interval {:.2f} to {:.2f}".format(*result["interval"]) if result["interval"] else ""
    )
    print(f"Policy of step {policy.step:,}, over {result['episodes']} episodes:")
    print(f"mean return {result['return_mean']:.2f}{interval}")
    _note_capped(result)
    if video:
        print(f"Video: {video}")
    return 0


def _print_report(folders: list[Path], *options: Any) -> None:
    with _large_imports():
        from rlexp.analysis.report import write_report

    written = write_report(folders, *options)
    print(f"{written.text}\nReport: {written.page}")


def _note_capped(figures: dict[str, Any]) -> None:
    if figures.get("capped"):
        print(
            f"{figures['capped']} evaluation episodes never ended and were cut at eval.max_steps."
        )


def _print_how_to_continue(folder: Path, runs: Sequence[RunFolder]) -> None:
    modules = sorted({module for run in runs for module in user_modules(run.config())})
    print(f"Continue with: {resume_command(folder, modules)}", file=sys.stderr)


def _close_run(folder: RunFolder, info: dict[str, Any]) -> int:
    if info["status"] != "finished":
        cause = f"Failed: {info['error']}" if "error" in info else "Interrupted."
        print(f"{info.get('traceback', '')}{cause}", file=sys.stderr)
        _print_how_to_continue(folder.path, [folder])
        return FAILED if info["status"] == "failed" else INTERRUPTED
    final = info["final"]
    print(
        f"Finished {info['steps']:,} steps and {info['episodes']:,} episodes; "
        f"training took {info['train_seconds']:.1f} s ({info['executor']})."
    )
    lines = {
        "train_return": "Last training episodes: {train_return:.1f}",
        "return_mean": "Final evaluation:       {return_mean:.1f} "
        "(standard deviation {return_std:.1f})",
        "bias": "Value bias:             {bias:+.2f} (estimated {value_estimate:.2f}, "
        "realised {value_realised:.2f})",
    }
    print("\n".join(line.format(**final) for key, line in lines.items() if key in final))
    _note_capped(final)
    if info["inexact_resumes"]:
        print("The env didn't repeat itself on resume, so a new episode was started.")
    print(f"Curves and records: {folder.path}")
    return 0


def _close_sweep(folder: Path, run_all: Callable[[], dict[RunFolder, Any]]) -> int:
    from rlexp.progress import print_notes

    try:
        results = run_all()
    except KeyboardInterrupt:
        with suppress(UserError):  # it had no runs yet
            _print_how_to_continue(folder, find_runs(folder))
        return INTERRUPTED
    runs = find_runs(folder)
    infos = {run: results.get(run) or run.info() for run in runs}
    broken = {run: info for run, info in infos.items() if info["status"] != "finished"}
    try:
        _print_report([folder])
    except UserError as error:
        print(f"No report: {error}", file=sys.stderr)
        if not broken:
            return FAILED
    print_notes(infos.values())
    for run, info in broken.items():
        print(f"{run.path.name}: {info['status']}. {info.get('error', '')}", file=sys.stderr)
    if broken:
        _print_how_to_continue(folder, runs)
    return FAILED if broken else 0
