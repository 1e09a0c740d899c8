"""What each subcommand does and prints. Each imports only what it needs, and returns its status."""

import gc
import json
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from rlexp.cli.closing import FAILED, INTERRUPTED, close_run, print_how_to_continue
from rlexp.errors import RunFailed, UserError
from rlexp.runs.folder import RunFolder, find_runs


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
        from rlexp.launch.request import train_one, training_request

    request = training_request(
        arguments.overrides,
        arguments.typed,
        arguments.config_dir,
        arguments.config,
        arguments.imports,
    )
    if arguments.cfg:
        config = request.shown(arguments.cfg)
        print(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), end="")
        return 0
    if not (arguments.multirun or request.is_study):
        return close_run(*train_one(request))

    from rlexp.launch.sweep import make_launcher

    launcher = make_launcher(request)
    return _close_sweep(launcher.folder, launcher.sweep, request.overrides)


def tune(arguments: Namespace) -> int:
    with _large_imports():
        from rlexp.launch.tune import SearchLauncher

    launcher = SearchLauncher(arguments.overrides, arguments.typed, arguments.config_dir)
    return _close_sweep(launcher.folder, launcher.sweep, launcher.request.overrides)


def resume(arguments: Namespace) -> int:
    with _large_imports():
        from rlexp.config.arguments import tidy
        from rlexp.launch.request import resume_one
        from rlexp.search.record import is_one_run

    folder, overrides = arguments.folder, tidy(arguments.overrides)
    if not is_one_run(folder):
        from rlexp.launch.continuing import resume_all

        return _close_sweep(folder, resume_all(folder, overrides, arguments.imports), overrides)
    if info := resume_one(RunFolder(folder), overrides, arguments.imports):
        return close_run(RunFolder(folder), info)
    print(f"{folder} has finished. To go on, give a larger budget: steps=... or episodes=...")
    return 0


def ls(arguments: Namespace) -> int:
    from rlexp.analysis.listing import list_folder
    from rlexp.cli.listing import as_text

    folder = arguments.folder or Path("outputs")
    entries = list_folder(folder) if arguments.folder or folder.is_dir() else []
    if arguments.json:
        print(json.dumps(list(map(vars, entries)), indent=2, ensure_ascii=False))
    else:
        print(as_text(entries) if entries else f"There are no runs in {folder}.")
    return 0


def report(arguments: Namespace) -> int:
    margin = arguments.margin
    one_for_all = len(margin) == 1 and "=" not in margin[0]
    _print_report(
        arguments.folders,
        out=arguments.out,
        baseline=arguments.baseline,
        columns=arguments.column,
        metrics=arguments.metric,
        margin=margin[0] if one_for_all else _pairs(margin, "--margin auc=10"),
        names=_pairs(arguments.name, '--name "dqn=Plain DQN"'),
        width=arguments.width,
        font_size=arguments.font_size,
    )
    return 0


def _pairs(words: list[str], example: str) -> dict[str, str]:
    pairs = {}
    for word in words:
        key, _, value = map(str.strip, word.partition("="))
        if not (key and value):
            raise UserError(f"Can't read {word!r}. Write it as in {example}.")
        pairs[key] = value
    return pairs


def eval(arguments: Namespace) -> int:
    with _large_imports():
        from rlexp.cli import playing

    return playing.evaluate(arguments)


def export(arguments: Namespace) -> int:
    with _large_imports():
        from rlexp.cli import playing

    return playing.export(arguments)


def _print_report(folders: list[Path], **options: Any) -> None:
    with _large_imports():
        from rlexp.analysis.report import write_report

    written = write_report(folders, **options)
    print(f"{written.text}\nReport: {written.page}")


def _close_sweep(
    folder: Path, run_all: Callable[[], dict[RunFolder, Any]], typed: list[str]
) -> int:
    from rlexp.launch.notes import print_notes
    from rlexp.search.record import runs_to_resume

    again = [o for o in typed if re.match(r"\+*hydra[./](launcher|searchpath|job\.env_set)", o)]

    try:
        results = run_all()
    except (KeyboardInterrupt, RunFailed) as error:
        has_failed = isinstance(error, RunFailed)  # a search, in every trial
        if has_failed:
            print(f"{error}\nMend the cause first.", file=sys.stderr)
        with suppress(UserError):  # it had no runs yet
            print_how_to_continue(folder, runs_to_resume(folder), again)
        return FAILED if has_failed else INTERRUPTED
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
        print_how_to_continue(folder, runs, again)
    return FAILED if broken else 0
