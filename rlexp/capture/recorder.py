"""Runs a function in eager torch, noting each ATen op and how to undo what it wrote."""

from collections.abc import Callable, Iterator
from itertools import count, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from rlexp.capture.arguments import map_tensors
from rlexp.capture.constants import with_numbers_as_data
from rlexp.capture.dispatcher import as_shorthand, written_by
from rlexp.capture.draws import DEFAULT, in_plain_ops
from rlexp.capture.functions import Functions, host_read
from rlexp.capture.ir import Buffer, Op, Ref, Unsupported

aten = torch.ops.aten
_ONLY_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_chunk"}
_CHOICES = {"argmax": 1, "max": 1, "argmin": -1, "min": -1}
_LARGEST_LITERAL = 256  # elements of a torch.tensor([...]) that is made inside the function


class Writes:
    """The places outside the function that it wrote to, with what they held before."""

    def __init__(self) -> None:
        self.places: list[tuple[Tensor, Any]] = []
        self.old: list[Tensor] = []

    def note(self, tensor: Tensor, indices: Any = None) -> None:
        """Only the rows that `indices` names, so that a replay buffer is never copied whole."""
        index: Any = ...
        if indices and not any(i is not None and i.dtype == torch.bool for i in indices):
            index = (*(slice(None) if i is None else i.clone() for i in indices),)
        self.old.append(tensor.data[index].clone())
        self.places.append((tensor.data, index))

    def read(self) -> list[Tensor]:
        return [tensor[index].clone() for tensor, index in self.places]

    def write(self, values: list[Tensor]) -> None:
        for (tensor, index), value in reversed(list(zip(self.places, values, strict=True))):
            tensor[index] = value

    def undo(self) -> None:
        self.write(self.old)


class Recording(TorchDispatchMode):
    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        """`numbers` are those that its buffers get."""
        super().__init__()
        self.numbers = numbers or count()
        self.ops: list[Op] = []
        self.buffers: dict[int, Buffer] = {}
        self.storages: list[Any] = []  # by buffer number; held, so that no address is used twice
        self.writes = Writes()
        self.choices: list[Tensor] = []  # each in which it found the largest of the last axis
        self.returned: Any = None
        self.result: list[Any] | None = None  # a copy of that, which a replay overwrites
        self.draws = False  # whether it draws from the default stream
        self._places: set[int] = set()  # of its result and its numbers
        self.problem: str | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op._schema.name.removeprefix("aten::")
        if op is aten.lift_fresh.default:
            self._literal(args[0])
        if spelt_out := as_shorthand(op) or in_plain_ops(op, args, kwargs):
            with torch._C.DisableTorchFunction(), self:
                return spelt_out(*args, **kwargs)
        if op.is_view or name in _ONLY_VIEWS or self.problem:
            return op(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            inputs = self._refs(list(args), external=True)
            options = {key: self._refs(value, external=True) for key, value in kwargs.items()}
            if torch.Tag.inplace_view in op.tags:
                self.problem = (
                    f"it reshapes a tensor in place ({name})" if inputs[0].buffer.external else None
                )
                return op(*args, **kwargs)
            for tensor in written_by(op, args, kwargs):
                if not self.problem and self._refs(tensor, external=True).buffer.external:
                    self.writes.note(tensor, args[1] if "index_put" in name else None)
            result = op(*args, **kwargs)
            if name in _CHOICES and len(args) > 1 and isinstance(args[1], int):
                self.choices.append(args[0].detach().movedim(args[1], -1) * _CHOICES[name])
            if name == "_local_scalar_dense":
                self.problem = host_read()
            self.ops.append(Op(name, self._refs(result, external=False), inputs, options, op))
        return result

    def _literal(self, tensor: Tensor) -> None:
        with torch._C.DisableTorchFunction():
            if tensor.numel() > _LARGEST_LITERAL or not tensor.is_contiguous():
                self.problem = "it makes a large tensor from Python or NumPy data"
            else:
                out = self._refs(tensor, external=False)
                self.ops.append(Op("literal", out, [tensor.flatten().tolist()], {}))

    def _refs(self, value: Any, external: bool) -> Any:
        if isinstance(value, list | tuple):
            return [self._refs(item, external) for item in value]
        if not isinstance(value, Tensor):
            return value
        if not value.is_cpu or value.layout != torch.strided or value._is_zerotensor():
            self.problem = "it uses a tensor that isn't a dense one on the CPU"
            return None
        storage = value.untyped_storage()
        size, buffer = storage.nbytes() // value.element_size(), self.buffers.get(storage._cdata)
        if buffer is None or (size and not buffer.size and not buffer.external):
            buffer = Buffer(next(self.numbers), value.dtype, size, external and not buffer)
            self.buffers[storage._cdata] = buffer
            self.storages.append(storage)
        if buffer.dtype != value.dtype:
            self.problem = "it views a tensor as another dtype"
        elif buffer.size != size:
            self.problem = "it resizes a tensor"
        return Ref(buffer, int(value.storage_offset()), tuple(value.shape), value.stride())

    def _own(self, tensor: Tensor) -> Any:
        self._places.add(tensor.untyped_storage()._cdata)
        return self._refs(tensor, external=True)

    def finish(self) -> None:
        if not self.problem:
            self.ops = with_numbers_as_data(self.ops, self._own)
        externals = [self.storages[b.number] for b in self.buffers.values() if b.external]
        self.storages, self.addresses = externals, [storage.data_ptr() for storage in externals]
        self.draws = DEFAULT.counter.data_ptr() in self.addresses
        spans = sorted((s.data_ptr(), s.data_ptr() + s.nbytes()) for s in externals if s.nbytes())
        if any(start < end for (_, end), (start, _) in pairwise(spans)):
            self.problem = "two of its tensors share memory through NumPy"

    def floats(self) -> list[Tensor]:
        """All float32 memory outside the function that it uses."""
        externals = [buffer for buffer in self.buffers.values() if buffer.external]
        pairs = zip(externals, self.storages, strict=True)
        found = (s for b, s in pairs if b.dtype == torch.float32 and s._cdata not in self._places)
        return [torch.empty(0).set_(storage) for storage in found]

    def used(self) -> list[Any]:
        """The storages from outside the function, but for its own and the default stream's."""
        ours = {*self._places, DEFAULT.counter.untyped_storage()._cdata}
        return [storage for storage in self.storages if storage._cdata not in ours]

    def keep(self, returned: Any) -> None:
        """Copy what the function returned to where a replay can leave it too."""
        self.returned = returned
        try:
            if returned is not None and not self.problem:
                self.result = [map_tensors(self._kept, returned)]
        except Unsupported as error:
            self.problem = str(error)

    def _kept(self, tensor: Tensor) -> Tensor:
        with torch._C.DisableTorchFunction():
            buffer = self.buffers.get(tensor.untyped_storage()._cdata)
            if tensor.requires_grad or not buffer or buffer.external:
                raise Unsupported("it returns a tensor that has a gradient, or that it didn't make")
            with _disable_current_modes():
                place = torch.zeros_like(tensor)
            self._own(place)
        return place.copy_(tensor)


def record(function: Callable[[], Any], call: Callable[..., Any] | None = None) -> Recording:
    """`call`, if given, is what calls the function."""
    recording = Recording()
    DEFAULT.load()
    with sdpa_kernel(SDPBackend.MATH), Functions(recording), recording:
        recording.keep(call(function) if call else function())
        DEFAULT.catch_up()
    recording.finish()
    return recording
