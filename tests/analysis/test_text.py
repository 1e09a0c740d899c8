import pytest

from rlexp.analysis.statistics import Estimate
from rlexp.analysis.text import with_interval


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        ((-212.4, -260.2, -164.6), "-212 [-260, -165]"),
        ((93.53, 93.34, 93.72), "93.53 [93.34, 93.72]"),
        ((2.5e-6, 1.25e-6, 3.75e-6), "2.5e-06 [1.25e-06, 3.75e-06]"),
        ((1.000002, 1.000001, 1.000003), "1.000002 [1.000001, 1.000003]"),
        ((2e8, 1e8, 3e8), "200000000 [100000000, 300000000]"),
        ((2e12, 1e12, 3e12), "2e+12 [1e+12, 3e+12]"),
    ],
)
def test_an_interval_is_legible_at_any_size(estimate, text):
    assert with_interval(Estimate(*estimate)) == text
