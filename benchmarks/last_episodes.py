"""Prints, for each group of a sweep, the median over seeds of its last training episodes.

python benchmarks/last_episodes.py SWEEP_FOLDER EPISODES
"""

import re
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import rlexp


def main(sweep: Path, count: int) -> None:
    groups = defaultdict(list)
    for status_file in sorted(sweep.glob("*/run.json")):
        run = rlexp.load(status_file.parent)
        name = re.sub(r",?seed=\d+", "", run.path.name)
        groups[name].append(run.episodes["return"].tail(count).mean())
    for name, means in groups.items():
        spread = f"{min(means):.1f} to {max(means):.1f} over {len(means)} seeds"
        print(f"{name}: median {statistics.median(means):.1f} ({spread})")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
