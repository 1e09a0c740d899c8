"""A small forward and backward pass, recorded, replayed and compared with eager torch."""

import torch

from rlexp.capture.native import Program
from rlexp.capture.recorder import record


def self_test() -> None:
    x = torch.linspace(-1, 1, 15, device="cpu").view(5, 3)
    weight, result = x.T.clone().requires_grad_(), torch.zeros(3, 5, device="cpu")

    def step() -> None:
        with torch.enable_grad():
            loss = (x @ weight).tanh().cos().sum()
        result.add_(torch.autograd.grad(loss, weight)[0])

    recording = record(step)
    expected = result.clone()
    recording.writes.undo()
    Program(recording, threads=1).run(2, None)
    if recording.problem or not torch.allclose(result, 2 * expected, atol=1e-5):
        raise RuntimeError(recording.problem or "the self-test gave a wrong result")
