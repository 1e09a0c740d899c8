"""What is printed when a run ends."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlexp.core.plugins import user_modules
from rlexp.runs.folder import RunFolder, resume_command

FAILED, INTERRUPTED = 1, 130


def note_capped(figures: dict[str, Any]) -> None:
    if figures.get("capped"):
        print(
            f"{figures['capped']} evaluation episodes never ended and were cut at eval.max_steps."
        )


def print_how_to_continue(
    folder: Path, runs: Sequence[RunFolder], again: Sequence[str] = ()
) -> None:
    unfinished = [info for run in runs if (info := run.info())["status"] != "finished"]
    if unfinished and all(info.get("recurs") for info in unfinished):
        print("Going on unchanged would fail in the same way.", file=sys.stderr)
        return
    modules = sorted({module for run in runs for module in user_modules(run.config())})
    has_raised = any("traceback" in info for info in unfinished)
    lead = "Mend the cause first. " * has_raised
    print(f"{lead}Continue with: {resume_command(folder, modules, again)}", file=sys.stderr)


def close_run(folder: RunFolder, info: dict[str, Any]) -> int:
    if info["status"] != "finished":
        cause = f"Failed: {info['error']}" if "error" in info else "Interrupted."
        print(f"{info.get('traceback', '')}{cause}", file=sys.stderr)
        print_how_to_continue(folder.path, [folder])
        return FAILED if info["status"] == "failed" else INTERRUPTED
    final = info["final"]
    print(
        f"Finished {info['steps']:,} steps and {info['episodes']:,} episodes; "
        f"training took {info['train_seconds']:.1f} s ({info['executor']})."
    )
    scale = max(abs(final.get(key, 0)) for key in ("train_return", "return_mean", "value_estimate"))
    coarse, fine = (".1f", ".2f") if scale >= 1 else (".3g", ".3g")  # rewards may be millionths
    lines = {
        "train_return": "Last training episodes: {train_return:{coarse}}",
        "return_mean": "Final evaluation:       {return_mean:{coarse}} "
        "(standard deviation {return_std:{coarse}})",
        "bias": "Value bias:             {bias:+{fine}} (estimated {value_estimate:{fine}}, "
        "realised {value_realised:{fine}})",
    }
    for key in filter(final.__contains__, lines):
        print(lines[key].format(**final, coarse=coarse, fine=fine))
    if "bias" in final and info["value_units"] != "env":
        print(f"The values are in {info['value_units']}.")
    note_capped(final)
    if info["inexact_because"]:
        print(f"A resume wasn't exact: {info['inexact_because']}.")
    if info["bias_missing"]:
        print(f"Value bias wasn't measured: {info['bias_missing']}.")
    print(f"Curves and records: {folder.path}")
    return 0
