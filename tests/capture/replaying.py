"""Compares a replay with eager torch."""

import torch

from rlexp.capture.native import Program
from rlexp.capture.recorder import record


def check(function, *inputs, atol=1e-5):
    """Record on other values than are replayed, so nothing can be baked in."""
    expected = function(*inputs)
    expected = [*expected] if isinstance(expected, tuple | list) else [expected]
    outputs = [torch.empty_like(value) for value in expected]
    real = [x.detach().clone() for x in inputs]

    def body():
        results = function(*inputs)
        for output, value in zip(
            outputs, results if isinstance(results, tuple | list) else [results], strict=True
        ):
            output.copy_(value.detach())

    for x in inputs:
        if x.is_floating_point():
            x.data.fill_(1)
    recording = record(body)
    assert recording.problem is None, recording.problem
    for x, value in zip(inputs, real, strict=True):
        x.data.copy_(value)
    for output in outputs:
        output.zero_()
    Program(recording, threads=1).run(1, None)
    for output, value in zip(outputs, expected, strict=True):
        torch.testing.assert_close(output, value.detach(), rtol=2e-5, atol=atol, equal_nan=True)
    return recording


def with_gradients(function):
    def both(*inputs):
        inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        result = function(*inputs)
        weights = torch.arange(result.numel()).view(result.shape).sin()
        floats = [x for x in inputs if x.requires_grad]
        return result, *torch.autograd.grad(
            (result * weights).sum(), floats, materialize_grads=True
        )

    return both
