"""What `rlexp eval` and `rlexp export` print."""

import json
import os
import sys
from argparse import Namespace

from rlexp.api import Run, load
from rlexp.cli.closing import note_capped
from rlexp.errors import UserError
from rlexp.runs.folder import find_runs
from rlexp.training.saved_policy import SavedPolicy


def _one_run(arguments: Namespace) -> Run:
    if not isinstance(run := load(arguments.folder, arguments.imports), Run):
        first = find_runs(arguments.folder)[0].path
        raise UserError(
            f"{arguments.folder} holds runs, but isn't one. Choose one, such as {first}"
        )
    return run


def evaluate(arguments: Namespace) -> int:
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # a video needs no window
    run, seed, sample = _one_run(arguments), arguments.seed, arguments.sample
    policy = run.load_policy(arguments.best, arguments.device, arguments.overrides)
    if arguments.best:
        _note_a_lucky_best(run, policy.step)
    video = policy.record(run.path / "episode.mp4", seed, sample) if arguments.video else None
    result = policy.evaluate(arguments.episodes, seed, sample)
    if arguments.json:
        print(json.dumps(result | {"video": video and str(video)}))
        return 0
    figures = [result["return_mean"], *(result["interval"] or [])]
    form = ".3g" if 0 < max(map(abs, figures)) < 1 else ".2f"
    mean, *bounds = (format(figure, form) for figure in figures)
    interval = f", 95% interval {' to '.join(bounds)}" if bounds else ""
    how = ", exploring as in training" * sample + _where(policy)
    print(f"Policy of step {policy.step:,}{how}, over {result['episodes']} episodes:")
    print(f"mean return {mean}{interval}")
    note_capped(result)
    if video:
        print(f"Video: {video}")
    return 0


def _note_a_lucky_best(run: Run, step: int) -> None:
    if step == run.info.get("steps"):  # the last policy wasn't chosen
        return
    counts = zip(run.eval.get("step", ()), run.info.get("evaluation_episodes", ()), strict=False)
    if 0 < (count := dict(counts).get(step, 0)) < run.config["eval"]["episodes"]:
        print(
            f"Note: this policy was chosen on only {count} of eval.episodes, so perhaps by luck. "
            "Train with eval.max_share=null to play them all.",
            file=sys.stderr,
        )


def _where(policy: SavedPolicy) -> str:
    changes = [f"{key}={value}" for key, value in policy.differences().items()]
    return f", with {' and '.join(changes)}" if changes else ""


def export(arguments: Namespace) -> int:
    run = _one_run(arguments)
    exported = run.export(arguments.out, arguments.best, arguments.overrides)
    if arguments.best:
        _note_a_lucky_best(run, exported.step)
    print(f"Wrote {exported.path}, the policy of step {exported.step:,}.")
    for kind, ends in (("input ", exported.inputs), ("output", exported.outputs)):
        for name, form in ends.items():
            print(f"  {kind} {name}: {form}")
    if "carry" in exported.inputs:
        print("Start each episode with a carry of zeros, then pass on each next_carry.")
    if not exported.in_batches:
        print("It takes one observation at a time. For batches, write x.shape[0], not len(x).")
    count, ties = exported.agreement
    but = f", but for {ties} where two were tied within rounding" * bool(ties)
    print(f"In onnxruntime, it chose the run's own actions on {count:,} observations{but}.")
    return 0
