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


def print_how_to_continue(folder: Path, runs: Sequence[RunFolder]) -> None:
    modules = sorted({module for run in runs for module in user_modules(run.config())})
    print(f"Continue with: {resume_command(folder, modules)}", file=sys.stderr)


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
    lines = {
        "train_return": "Last training episodes: {train_return:.1f}",
        "return_mean": "Final evaluation:       {return_mean:.1f} "
        "(standard deviation {return_std:.1f})",
        "bias": "Value bias:             {bias:+.2f} (estimated {value_estimate:.2f}, "
        "realised {value_realised:.2f})",
    }
    print("\n".join(line.format(**final) for key, line in lines.items() if key in final))
    note_capped(final)
    if info["inexact_resumes"]:
        print("The env didn't repeat itself on resume, so a new episode was started.")
    print(f"Curves and records: {folder.path}")
    return 0
