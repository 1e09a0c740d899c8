"""What to do about an undecided comparison: how many more seeds, and the command that adds them."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from scipy.special import ndtri

from rlexp.analysis.comparisons import Comparison
from rlexp.analysis.groups import Group, split
from rlexp.analysis.sequential import Look, round_counts
from rlexp.analysis.statistics import ALPHA, FEWEST_SEEDS
from rlexp.analysis.text import printable
from rlexp.core.plugins import user_modules
from rlexp.core.shell import command_line
from rlexp.errors import UserError
from rlexp.runs.folder import RunFolder, resume_command

POWER = 0.8
MOST_SEEDS = 1000  # beyond this, more seeds are not the remedy


def next_round(comparisons: Iterable[Comparison]) -> dict[Group, int]:
    """For seed=auto: the groups that need more seeds, each with the count to reach."""
    wanted: dict[Group, int] = {}
    for c in comparisons:
        later = [count for count in c.look.among if count > c.look.seeds]
        for group in c.groups if later and not c.is_decided else []:
            if len(group.runs) < later[0]:
                wanted[group] = max(wanted.get(group, 0), later[0])
    return wanted


def seeds_needed(comparisons: Sequence[Comparison]) -> dict[Comparison, int]:
    """For each undecided one, about how many seeds a group needs in all."""
    undecided = [c for c in comparisons if not c.is_decided]
    needed = {}
    for c in undecided:
        estimate = _seeds_to_decide(c, ALPHA / len(undecided)) if c.is_tested else FEWEST_SEEDS
        at_least = min(max(estimate, c.seeds + 1), MOST_SEEDS + 1)
        needed[c] = next(count for count in round_counts() if count >= at_least)
    return needed


def _seeds_to_decide(c: Comparison, alpha: float) -> float:
    """For an 80% chance of a verdict, if the difference and the spread are as they now seem."""
    later = 2 * c.look.among[-1]
    level = Look(later, (*c.look.among, later)).level(alpha)
    if (tie := c.chance_of_a_tie) is not None and not c.diverged:
        return math.log(level) / math.log(tie)
    # The interval has to get clear of 0, or else inside the margin.
    room = max(abs(c.welch.value), 0 if c.diverged else c.margin - abs(c.welch.value))
    z = -ndtri(level / 2)
    return c.seeds * ((z + ndtri(POWER)) * c.welch.error / room) ** 2 if room else math.inf


def command(comparisons: Iterable[Comparison], total: int) -> str:
    """What brings their groups to `total` seeds, where a command can."""
    groups = dict.fromkeys(group for c in comparisons for group in c.groups)
    if total > MOST_SEEDS or any(group.is_one_of_several_versions for group in groups):
        return ""
    short = [group for group in groups if len(group.runs) - group.unfinished < total]
    by_folder = split(short, lambda group: group.runs[0].seeding or group.runs[0].path)
    commands = (_command(alike, total) for alike in by_folder.values())
    return printable("; ".join(commands))


def _command(groups: list[Group], total: int) -> str:
    """For the groups of one sweep, or for one group of loose runs."""
    fewest = min(groups, key=lambda group: len(group.runs))
    run, seeds = fewest.runs[0], [run.seed for run in fewest.runs]
    start, stop = seeds[-1] + 1, seeds[-1] + 1 + total - len(seeds)
    more = f'"seed=range({stop})"' if start == len(seeds) else f'"seed=range({start},{stop})"'
    modules = sorted({module for group in groups for module in _modules(group.runs[0].path)})
    if "__main__" in modules:  # a notebook's classes, which no shell can reach
        if run.seeding is None:
            config = (run.path / "config.yaml").as_posix()
            return f'rlexp.sweep("seed=range({start},{stop})", config={config!r})'
        more = f'"max_seeds={total}"' if run.seeding.max_seeds else more
        return f"rlexp.resume({run.seeding.folder.as_posix()!r}, {more})"
    if run.seeding is None:
        if unfinished := [run for run in fewest.runs if run.status != "finished" and stop <= start]:
            return resume_command(unfinished[0].path, modules)
        imports = [word for module in modules for word in ("--import", module)]
        train = command_line(
            ["rlexp", "train", "-m", "--config", run.path / "config.yaml", *imports]
        )
        return f'{train} "seed=range({start},{stop})"'
    resume, most = resume_command(run.seeding.folder, modules), run.seeding.max_seeds
    if stop <= start or (most and any(group.ended < len(group.runs) for group in groups)):
        return resume
    at_the_limit = most and len(fewest.runs) >= most
    return f"{resume} {f'max_seeds={total}' if at_the_limit else more}"


def _modules(run: Path) -> list[str]:
    with suppress(UserError):
        return user_modules(RunFolder(run).config())
    return []
