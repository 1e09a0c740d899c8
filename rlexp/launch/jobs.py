"""Which jobs a sweep has, and what their folders are called."""

import itertools
import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from rlexp.config.arguments import key_of, tidy
from rlexp.config.compose import Composer
from rlexp.config.files import GROUPS
from rlexp.core.shell import split_words
from rlexp.errors import UserError

MAX_JOBS = 10_000
_LONGEST_NAME = 150  # bytes

Job = tuple[str, ...]


def check_size(composer: Composer, overrides: Sequence[str], cases: int) -> None:
    """Counts without listing, so that range(1e9) is refused at once."""
    parsed = [composer.parse(override) for override in {key_of(o): o for o in overrides}.values()]
    sweeps = [o.sweep_iterator() for o in parsed if o.is_sweep_override() and o.is_discrete_sweep()]
    count = math.prod(sum(1 for _ in itertools.islice(values, MAX_JOBS + 1)) for values in sweeps)
    if not count:
        raise UserError("This sweep has no jobs: one of its ranges is empty.")
    if count * max(cases, 1) > MAX_JOBS:
        raise UserError(f"This sweep has more than {MAX_JOBS:,} jobs. Split it up.")


def parse_case(composer: Composer, case: str) -> Job:
    """Spelt as Hydra's sweepers spell a job, so that 1e-4 and 0.0001 match."""
    parsed = [composer.parse(override) for override in tidy(split_words(case))]
    if any(override.is_sweep_override() for override in parsed):
        raise UserError(f"The case {case} sweeps. Move that to hydra.sweeper.params.")
    return tuple(f"{o.get_key_element()}={o.get_value_element_as_str()}" for o in parsed)


def with_cases(jobs: Sequence[Job], cases: Sequence[Job], typed: Collection[str]) -> list[Job]:
    """Each job for each of an experiment's cases.

    A typed value picks out the cases that have it. If none has, it replaces theirs.
    """
    offered = {override for case in cases for override in case}
    expanded = []
    for case, job in itertools.product(cases, jobs):
        chosen = [override for override in job if key_of(override) in typed]
        if all(override in case for override in chosen if override in offered):
            merged = {key_of(override): override for override in (*case, *job, *case, *chosen)}
            expanded.append(tuple(merged.values()))
    if not expanded:
        raise UserError("This experiment has no case with that combination of settings.")
    return list(dict.fromkeys(expanded))


def with_seeds(jobs: Sequence[Job], seeds: Sequence[int]) -> list[Job]:
    unseeded = dict.fromkeys(tuple(o for o in job if key_of(o) != "seed") for job in jobs)
    return [(*job, f"seed={seed}") for job in unseeded for seed in seeds]


def config_key(override: str) -> str:
    key = key_of(override)
    return f"{key}.name" if key in GROUPS and key != "preset" else key


def folder_name(overrides: Sequence[str], taken: Collection[str]) -> str:
    labelled = any(key_of(override) == "label" for override in overrides)
    shown = [o for o in overrides if not (labelled and key_of(o).startswith("algo."))]
    shown = [override.replace("__main__:", "") for override in shown]
    name = re.sub(r"[^\w=,.+-]+", "_", re.sub(r"['\"\\\[\]]", "", ",".join(shown))) or "run"
    return unique_name(name.encode()[:_LONGEST_NAME].decode(errors="ignore"), taken)


def unique_name(name: str, taken: Collection[str]) -> str:
    candidates = (f"{name}_{number}" if number > 1 else name for number in itertools.count(1))
    return next(candidate for candidate in candidates if candidate.casefold() not in taken)


def check_subdir(name: str, taken: Collection[str]) -> None:
    """A folder that hydra.sweep.subdir names must be one that a report and a resume will find."""
    path, own = Path(name), f"{name.casefold()}/"
    hidden = name == "." or any(part.startswith(".") for part in path.parts)
    if path.anchor or hidden or own.startswith("report/"):
        raise UserError(f"hydra.sweep.subdir gives {name}. Choose a plain folder inside the sweep.")
    if any(own.startswith(f"{other}/") or other.startswith(own) for other in taken):
        raise UserError(
            f"hydra.sweep.subdir puts two jobs in {name}. Add ${{hydra.job.override_dirname}}."
        )
