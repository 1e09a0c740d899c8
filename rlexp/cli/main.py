"""The command line. It imports torch only once a subcommand needs it."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from rlexp.core.shell import command_line
from rlexp.errors import NotImported, UserError

_EXAMPLES = """examples:
  rlexp train algo=double_dqn env=pendulum
  rlexp train -m algo=dqn,double_dqn env=pendulum env.n_actions=11,25 "seed=range(10)"
  rlexp train experiment=overestimation
  rlexp tune algo=dqn,double_dqn env=acrobot trials=60"""
_TUNING = """keys, beside those of a sweep:
  trials=60                            for each method
  "search.algo.lr=log(1e-4,1e-2)"      a range: log, uniform, range or a list; null drops one
  "seed=range(10)"                     the fresh seeds of the final comparison
  tune.metrics=return,auc              a trial's score is their mean
  tune.sampler=random                  or tpe, which draws near the best so far
  tune.seeds=1,3,8                     the best third of each stage go on to the next

example:
  rlexp tune algo=dqn,double_dqn env=acrobot trials=60"""
_FROM_A_NOTEBOOK = (
    "This run uses a class that a notebook or a script defined. Define it there again, and call "
    "rlexp.resume, rlexp.train or rlexp.load."
)
_SUMMARIES = {
    "train": "train one run, or a sweep of them",
    "tune": "search for each method's best settings, then compare them on fresh seeds",
    "report": "compare runs: figures, intervals and verdicts",
    "resume": "continue a run, a sweep or a search, or give it a larger budget",
    "ls": "list runs and sweeps, newest first",
    "eval": "play a run's policy",
    "export": "write a run's policy as an ONNX file",
}


def _groups() -> str:
    from rlexp.config.files import GROUPS, ConfigFiles

    lines = (f"  {group}={'|'.join(ConfigFiles().options(group))}" for group in GROUPS)
    return "\n".join(["config groups:", *lines, "", _EXAMPLES])


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"rlexp {command}",
        description=_SUMMARIES[command],
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    if command == "train":
        parser.epilog = _groups()
        add("overrides", nargs="*", metavar="KEY=VALUE", help="such as algo=ppo or algo.lr=1e-3")
        add("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
        add(
            "-c",
            "--cfg",
            nargs="?",
            const="job",
            choices=["job", "hydra"],
            help="only print the config",
        )
        add("--config", type=Path, metavar="FILE", help="repeat the run with this config.yaml")
    elif command == "tune":
        parser.epilog = _TUNING
        add("overrides", nargs="*", metavar="KEY=VALUE", help="such as algo=dqn,double_dqn")
        add("-m", "--multirun", action="store_true", help=argparse.SUPPRESS)  # it always is one
    elif command == "report":
        add("folders", nargs="+", type=Path, metavar="DIR", help="runs or sweeps")
        add("--out", type=Path, metavar="DIR", help="default: report/ in the first folder")
        add("--baseline", metavar="METHOD", help="what the others are compared with")
        add("--column", action="append", default=[], help="also plot this column of train.csv")
        several: dict[str, Any] = {"action": "append", "default": []}
        add("--metric", **several, help="what to test: return, auc, bias or a column of train.csv")
        add(
            "--margin",
            **several,
            metavar="SIZE",
            help="a difference that doesn't matter: 10, 5%% or auc=10",
        )
        add("--width", metavar="INCHES", help="of each figure")
        add("--font-size", metavar="POINTS", help="in figures")
        add(
            "--name",
            **several,
            metavar="OLD=NEW",
            help="show a method, env or key under another name",
        )
    elif command == "ls":
        add("folder", nargs="?", type=Path, metavar="DIR", help="default: outputs")
        add("--json", action="store_true", help="print the list as JSON")
    elif command == "resume":
        add("folder", type=Path, metavar="DIR", help="a run or a sweep")
        add(
            "overrides",
            nargs="*",
            metavar="KEY=VALUE",
            help="steps or episodes; for a sweep also seed, max_seeds, report.*, workers or "
            "hydra/launcher",
        )
    else:
        add("folder", type=Path, metavar="DIR", help="a run")
        add("overrides", nargs="*", metavar="KEY=VALUE", help="such as env.kwargs.prices=test.csv")
        add("--best", action="store_true", help="the policy that evaluated best, not the last")
    if command == "export":
        add("--out", type=Path, metavar="FILE", help="default: policy.onnx in DIR")
    if command == "eval":
        add("--episodes", type=int, default=20, metavar="N", help="default: 20")
        add("--seed", type=int, default=0, help="of the episodes")
        add("--sample", action="store_true", help="explore as in training, not greedily")
        add("--device", choices=["cpu", "cuda"], default="cpu")
        add("--video", action="store_true", help="record an episode as episode.mp4 in DIR")
        add("--json", action="store_true", help="print the result as JSON")
    if command in ("train", "tune"):
        add(
            "-cd",
            "--config-dir",
            type=Path,
            action="append",
            default=[],
            metavar="DIR",
            help="more config groups, beside ./conf",
        )
    if command in ("train", "resume", "eval", "export"):
        add(
            "--import",
            dest="imports",
            action="append",
            default=[],
            metavar="MODULE",
            help="allow a saved run to use this module of yours",
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    top = argparse.ArgumentParser(
        "rlexp",
        description="Reinforcement-learning experiments, from a config to an answer.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("-sc", "--shell-completion", metavar="install=SHELL", help="bash, zsh or fish")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _SUMMARIES.items():
        commands.add_parser(name, help=summary)
    try:
        if argv[:1] in (["-sc"], ["--shell-completion"]):
            parsers = {name: _parser(name) for name in _SUMMARIES}
            import_module("rlexp.cli.completion").answer("".join(argv[1:]), parsers)
            return 0
        command = top.parse_args(argv[:1]).command
        arguments = _parser(command).parse_intermixed_args(argv[1:])
        arguments.typed = argv
        return getattr(import_module("rlexp.cli.commands"), command)(arguments)
    except NotImported as error:
        if "__main__" in error.modules:
            print(f"rlexp: {_FROM_A_NOTEBOOK}", file=sys.stderr)
            return 2
        imports = [word for module in error.modules for word in ("--import", module)]
        print(
            f"rlexp: This run uses code from outside rlexp: {', '.join(error.modules)}. "
            f"If you trust it, run:\n{command_line(['rlexp', *argv, *imports])}",
            file=sys.stderr,
        )
    except (UserError, OSError) as error:
        print(f"rlexp: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("rlexp: Interrupted.", file=sys.stderr)
        return 130
    return 2
