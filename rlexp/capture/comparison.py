"""Whether a replay wrote what eager torch wrote, allowing for rounding."""

import numpy as np
from torch import Tensor


def agree(before: Tensor, expected: Tensor, actual: Tensor) -> bool:
    old, wanted, got = (tensor.numpy().ravel() for tensor in (before, expected, actual))
    if not expected.is_floating_point() or np.array_equal(wanted, got):
        return np.array_equal(wanted, got)
    finite = np.isfinite(wanted)
    if not np.array_equal(finite, np.isfinite(got)):
        return False
    old, wanted, got = (values[finite].astype(float) for values in (old, wanted, got))
    change = np.linalg.norm((wanted - old)[np.isfinite(old)])
    rounding = 1e-5 * (1 + np.linalg.norm(wanted))
    errors = np.abs(wanted - got)
    if (error := np.linalg.norm(errors)) <= 0.01 * change + rounding:
        return True
    # Adam turns the rounding in a gradient near 0 into a whole step, so a few may differ more.
    most = np.sort(errors)[: len(errors) - len(errors) // 50]
    return bool(error <= 0.2 * change and np.linalg.norm(most) <= 0.01 * change + rounding)
