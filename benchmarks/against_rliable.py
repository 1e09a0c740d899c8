"""The report's aggregates over envs beside rliable's, on the same random scores.

python benchmarks/against_rliable.py    # needs: pip install rliable "pandas<3"
"""

import numpy as np
from rliable import library, metrics

from rlexp.analysis.across_envs import RESAMPLES, THRESHOLDS, Scores


def main() -> None:
    rng = np.random.default_rng(0)
    np.random.seed(0)  # noqa: NPY002  rliable draws from the global generator
    print("| envs | seeds | statistic | largest gap in value | in a bound |\n|--:|--:|---|--:|--:|")
    for envs, seeds in ((3, 7), (5, 10), (12, 20)):
        first, second = rng.beta(rng.uniform(1, 5, (2, 1, envs)), 2, (2, seeds, envs))
        ours, baseline = Scores(list(first.T), rng), Scores(list(second.T), rng)
        estimates = {
            "IQM": (
                ours.iqm(),
                library.get_interval_estimates({"": first}, metrics.aggregate_iqm, reps=RESAMPLES),
            ),
            "profile": (
                ours.profile(),
                library.create_performance_profile({"": first}, THRESHOLDS, reps=RESAMPLES),
            ),
            "improvement": (
                ours.improvement_on(baseline),
                library.get_interval_estimates(
                    {"": (first, second)}, metrics.probability_of_improvement, reps=RESAMPLES
                ),
            ),
        }
        for name, ((value, *bounds), (values, intervals)) in estimates.items():
            value_gap = np.abs(value - values[""]).max()
            bound_gap = np.abs(np.array(bounds) - intervals[""].squeeze()).max()
            print(f"| {envs} | {seeds} | {name} | {value_gap:.0e} | {bound_gap:.3f} |", flush=True)


if __name__ == "__main__":
    main()
