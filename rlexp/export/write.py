"""Runs torch's exporter, checks what it gives, and only then writes the file."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from rlexp.core.output import prints_to_stderr
from rlexp.core.randomness import globals_restored, seed_globals
from rlexp.errors import UserError, require_extra
from rlexp.export.check import Agreement, check, play
from rlexp.export.graph import Feed, Graph
from rlexp.runs.disk import write_atomically
from rlexp.training.saved_policy import SavedPolicy

_OPSET = 18
_EXAMPLE_ROWS = 7  # unlike the sizes that a network is likely to have


class Exported(NamedTuple):
    path: Path
    step: int
    inputs: dict[str, str]  # each one's type and shape
    outputs: dict[str, str]
    in_batches: bool  # false if the user's code works on one number of rows only
    agreement: Agreement


@prints_to_stderr()
def export(policy: SavedPolicy, path: Path) -> Exported:
    for module in ("onnx", "onnxscript", "onnxruntime"):
        require_extra(module, "onnx")
    if not path.parent.is_dir() or path.is_dir():
        raise UserError(f"Can't write {path}: give a file's name, in a folder that exists.")
    with globals_restored():
        seed_globals(policy.config.seed)
        graph = Graph(policy)
        with closing(play(policy)) as steps:  # type: ignore[type-var]
            seen = next(steps)
            row = graph.feed(seen.obs, seen.mask, None)
        model = _converted(graph, row, _EXAMPLE_ROWS)
        if not (in_batches := _takes_any_rows(_session(model), row)):
            model = _converted(graph, row, 1)
        session = _session(_described(model, policy))
        agreement = check(partial(_run, session), graph, policy, in_batches)
    write_atomically(path, model.SerializeToString())
    inputs, outputs = map(_signature, (session.get_inputs(), session.get_outputs()))
    return Exported(path, policy.step, inputs, outputs, in_batches, agreement)


def _session(model: Any) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with _refusing("onnxruntime can't load this policy"):
        content = model.SerializeToString()
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def _run(session: Any, feed: Feed) -> list[np.ndarray]:
    with _refusing("onnxruntime can't run this policy"):
        return session.run(None, feed)


def _repeated(row: Feed, rows: int) -> Feed:
    return {name: array.repeat(rows, 0) for name, array in row.items()}


def _takes_any_rows(session: Any, row: Feed) -> bool:
    """A user's `len(obs)` is exported as a constant."""
    try:
        return all(len(_run(session, _repeated(row, rows))[0]) == rows for rows in (1, 2))
    except UserError:
        return False


def _converted(graph: Graph, row: Feed, rows: int) -> Any:
    example = tuple(map(torch.from_numpy, _repeated(row, rows).values()))
    any_rows = tuple({0: torch.export.Dim.AUTO} for _ in example)
    with _refusing("torch can't export this policy"), _quietly(), torch.no_grad():
        traced = torch.export.export(
            graph.eval(), example, dynamic_shapes=(any_rows,) if rows > 1 else None
        )
        program = torch.onnx.export(
            traced,
            input_names=graph.inputs,
            output_names=graph.outputs,
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


def _described(model: Any, policy: SavedPolicy) -> Any:
    """The exporter's notes go, since they name files of this machine."""
    graph = model.graph
    ends = [*graph.input, *graph.output]
    for part in (graph, *graph.node, *graph.value_info, *graph.initializer, *ends):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for rows in (end.type.tensor_type.shape.dim[0] for end in ends):
        if rows.dim_param:
            rows.dim_param = "batch"
    facts = {"algo": policy.config.algo.name, "env": policy.config.env.id, "step": policy.step}
    for key, value in facts.items():
        model.metadata_props.add(key=key, value=str(value))
    return model


def _signature(ends: list[Any]) -> dict[str, str]:
    """Each as NumPy would name its type, such as `float32 [batch, 4]`."""
    signature = {}
    for end in ends:
        kind = end.type.removeprefix("tensor(").removesuffix(")")
        kind = {"float": "float32", "double": "float64"}.get(kind, kind)
        signature[end.name] = f"{kind} [{', '.join(map(str, end.shape))}]"
    return signature


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # of many kinds, none of which the libraries make public
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        first_line = str(cause).strip().partition("\n")[0][:300]
        raise UserError(
            f"{what}: {type(cause).__name__}: {first_line}. Acting has to be plain tensor code, "
            "with no .item(), NumPy or `if` on a tensor."
        ) from error


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter has much to say that a user can't act on."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
