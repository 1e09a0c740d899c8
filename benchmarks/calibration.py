"""How often the report's intervals cover the truth, and how often its verdicts are right or wrong.

    python benchmarks/calibration.py fixed [--trials 2000]    # a set number of seeds
    python benchmarks/calibration.py auto                     # seed=auto
    python benchmarks/calibration.py failures                 # a method that fails now and then
    python benchmarks/calibration.py adastop                  # needs: pip install adastop

Simulated results go through the report's own grouping, tests and rule for adding seeds.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rlexp.analysis.comparisons import Comparison, compare
from rlexp.analysis.groups import organise
from rlexp.analysis.more_seeds import next_round
from rlexp.analysis.plan import Plan, Seeding
from rlexp.analysis.reading import RunResults
from rlexp.analysis.sequential import planned_looks
from rlexp.analysis.settings import ReportSettings
from rlexp.analysis.statistics import FEWEST_SEEDS, Estimate, iqm, iqm_interval, mean_interval

METHODS, ACTIONS = ("dqn", "double_dqn", "dueling_dqn"), (11, 15, 25)
RETURN, BOTH = ReportSettings(metrics=["return"]), ReportSettings(metrics=["return", "bias"])
# By the most seeds: the alpha at which AdaStop errs about 5% of the time. At 0.05 it errs 8-10%.
ADASTOP_ALPHA = {25: 0.02, 100: 0.015}
Shape = tuple[int, int, int]  # methods, settings, seeds
Draw = Callable[[Shape], np.ndarray]
Report = list[Comparison]
Row = dict[str, float | str]
rng = np.random.default_rng(0)


def shared_seeds(shape: Shape) -> np.ndarray:
    """A seed is lucky everywhere, and luckier for one method, more so as the setting grows."""
    methods, settings, seeds = shape
    lean = rng.normal(size=(methods, 1, seeds)) * np.linspace(-1, 1, settings)[:, None]
    return rng.normal(size=seeds) / 2 + lean + rng.normal(size=shape) / 2


DATA: dict[str, Draw] = {
    "normal": lambda shape: rng.normal(size=shape),
    "skewed": lambda shape: -rng.exponential(size=shape),
    "bimodal": lambda shape: rng.normal(size=shape) - 6 * (rng.random(shape) < 0.3),
    "capped": lambda shape: np.minimum(rng.normal(size=shape), 0),  # half the seeds at the cap
    "shared seeds": shared_seeds,
}


def reports(
    draw: Draw,
    effect: np.ndarray,
    seeds: int,
    trials: int,
    settings: ReportSettings = BOTH,
    auto: bool = False,
) -> Iterator[Report]:
    """`effect` is the true mean return of each method at each setting. Biases never differ."""
    shape = (effect.shape[0], effect.shape[1], seeds)
    seeding = Seeding(Path(), seeds, tuple(planned_looks(seeds))) if auto else None
    runs = {
        (method, setting): [
            RunResults(
                "",
                "finished",
                seeding=seeding,
                env="env",
                method=METHODS[method],
                seed=seed,
                config={"algo.name": METHODS[method], "env.n_actions": ACTIONS[setting]},
                final={"eval_return": 0},
            )
            for seed in range(seeds)
        ]
        for method, setting in np.ndindex(effect.shape)
    }
    [study] = organise([run for cell in runs.values() for run in cell], Plan())
    cells = {g: next(cell for cell in runs if runs[cell][0] is g.runs[0]) for g in study.groups}
    for _ in range(trials):
        results = {"eval_return": draw(shape) + effect[..., None], "bias": draw(shape)}
        wanted = dict.fromkeys(cells, FEWEST_SEEDS if auto else seeds)
        while wanted:
            for group, count in wanted.items():
                group.runs, group.ended = runs[cells[group]][:count], count
                for metric, values in results.items():
                    group.scores[metric] = dict(enumerate(values[cells[group]][:count].tolist()))
            report = compare([study], settings)
            wanted = next_round(report) if auto else {}
        yield report


def percent(hits: Sequence[object]) -> float:
    return 100 * float(np.mean(hits))


def coverage(estimates: Sequence[Estimate], truth: float) -> float:
    """A missing interval counts as a miss."""
    return percent([low <= truth <= high for _, low, high in estimates])


def any_difference(found: Iterator[Report] | list[Report]) -> float:
    return percent([any(c.differs for c in report) for report in found])


def power(found: Iterator[Report] | list[Report], setting: str = "") -> float:
    wanted = ("double_dqn", "eval_return", setting)
    hits = [c for report in found for c in report if (c.method, c.metric, c.setting) == wanted]
    return percent([c.differs and c.difference.value > 0 for c in hits])


def fixed(trials: int) -> Iterator[Row]:
    for name, draw in DATA.items():
        population = draw((1, 1, 2_000_000)).ravel()
        step, slope = np.zeros((2, 3, 3))
        step[1, 0] = population.std()
        slope[1] = population.std() * (np.array(ACTIONS) - ACTIONS[0]) / np.ptp(ACTIONS)
        for seeds in (5, 10, 20):
            samples = [draw((1, 1, seeds)).ravel() for _ in range(trials)]
            nulls = list(reports(draw, np.zeros((3, 3)), seeds, trials))
            tests = [comparison for report in nulls for comparison in report]
            along = "env.n_actions from 11 to 25"
            yield {
                "data": name,
                "seeds": str(seeds),
                "covers mean": coverage(list(map(mean_interval, samples)), population.mean()),
                "covers IQM": coverage(list(map(iqm_interval, samples)), float(iqm(population))),
                "covers difference": coverage([c.difference for c in tests if not c.trend], 0),
                "covers trend": coverage([c.difference for c in tests if c.trend], 0),
                "false, 2 tests": any_difference(reports(draw, np.zeros((2, 1)), seeds, trials)),
                "false, 16 tests": any_difference(nulls),
                "power, 2 tests": power(reports(draw, step[:2, :1], seeds, trials)),
                "power, 16 tests": power(
                    reports(draw, step, seeds, trials // 2), "env.n_actions=11"
                ),
                "power, trend": power(reports(draw, slope, seeds, trials // 2), along),
            }


def auto(trials: int) -> Iterator[Row]:
    for name, draw in DATA.items():
        yield {"data": name, **_auto_row(draw, trials)}


def _auto_row(draw: Draw, trials: int) -> Row:
    def run(effect: np.ndarray, settings: ReportSettings, share: float = 1) -> list[Report]:
        return list(reports(draw, effect, 100, int(trials * share), settings, auto=True))

    def any_equivalent(found: list[Report]) -> float:
        return percent([any(c.verdict == "equivalent" and not c.trend for c in r) for r in found])

    margin = 0.5 * draw((1, 3, 1_000_000))[0].std(axis=1)  # the default, at each setting
    at_margin = np.array([0 * margin, margin, -margin])
    same, edge = run(np.zeros((2, 1)), RETURN), run(at_margin[:2, :1], RETURN)
    return {
        "false, 1 test": any_difference(same),
        "false, 16 tests": any_difference(run(np.zeros((3, 3)), BOTH, 0.5)),
        "false equivalent, 1 test": any_equivalent(edge),
        "false equivalent, 6 of 8 tests": any_equivalent(run(at_margin, RETURN, 0.25)),
        "covers difference": coverage([c.difference for [c] in edge], margin[0]),
        "finds equivalent": any_equivalent(same),
        "finds 0.5 sd": power(edge),
    }


def failures(trials: int) -> Iterator[Row]:
    """Both score 200 ± 1, but some of the method's seeds score 20. The margin is 10."""
    settings, effect = ReportSettings(metrics=["return"], margin=10), np.zeros((2, 1))
    for rate in (0.1, 0.2, 0.3):

        def draw(shape: Shape, rate: float = rate) -> np.ndarray:
            fails = rng.random(shape) < np.array([0, rate])[:, None, None]
            return 200 + rng.normal(size=shape) - 180 * fails

        row: Row = {"seeds that fail": f"{rate:.0%}"}
        for name, seeds in {"5 seeds": 5, "10 seeds": 10, "30 seeds": 30, "seed=auto": 100}.items():
            found = reports(draw, effect, seeds, trials, settings, auto=name == "seed=auto")
            row[name] = percent([c.verdict == "equivalent" for [c] in found])
        yield row


def adastop(trials: int) -> Iterator[Row]:
    """Both get the same normal data, and at most 25 or 100 seeds."""
    from adastop import MultipleAgentsComparator

    def theirs(scores: np.ndarray, alpha: float) -> tuple[bool, int]:
        test = MultipleAgentsComparator(
            n=5, K=scores.shape[1] // 5, alpha=alpha, seed=rng.integers(2**31)
        )
        scores = rng.permutation(scores)  # its thresholds depend on which agent comes first
        while not test.is_finished:
            seen = scores[:, : 5 * (test.k + 1)]
            test.partial_compare({"first": seen[0], "second": seen[1]}, verbose=False)
        return "equal" not in test.decisions.values(), 5 * test.k

    for most in (25, 100):
        for size in (0, 0.5, 1, 1.5, 2):
            effect = np.array([[0.0], [size]])
            data = rng.normal(size=(trials, 2, 1, most))
            # Each report draws twice; the second draw is for the bias, which isn't tested here.
            twice = iter(np.repeat(data, 2, axis=0))
            ours = list(reports(lambda _, d=twice: next(d), effect, most, trials, RETURN, True))
            row: Row = {"most seeds": str(most), "difference": str(size)}
            row |= {"found": any_difference(ours), "seeds": np.mean([c.seeds for [c] in ours])}
            found, seeds = zip(
                *(theirs(d[:, 0] + effect, ADASTOP_ALPHA[most]) for d in data), strict=True
            )
            yield row | {"AdaStop found": percent(found), "AdaStop seeds": float(np.mean(seeds))}


def main() -> None:
    tables = {table.__name__: table for table in (fixed, auto, failures, adastop)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables, nargs="?", default="fixed")
    parser.add_argument("--trials", type=int, default=2000)
    arguments = parser.parse_args()
    for index, row in enumerate(tables[arguments.table](arguments.trials)):
        if index == 0:
            print("|", " | ".join(row), "|\n|---|" + "--:|" * (len(row) - 1))
        cells = (cell if isinstance(cell, str) else f"{cell:.1f}" for cell in row.values())
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
