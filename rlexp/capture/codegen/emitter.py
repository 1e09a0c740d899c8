"""Writes the text of one LLVM function. A value is a scalar, or a vector with one lane a point."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch

_TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.int8: "i8",
    torch.uint8: "i8",
    torch.bool: "i1",
}
_BITS = {dtype: 1 if dtype == torch.bool else dtype.itemsize * 8 for dtype in _TYPES}
# For floats, signed integers, unsigned integers and booleans.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add", "or"),
    "sub": ("fsub", "sub", "sub", "xor"),
    "mul": ("fmul", "mul", "mul", "and"),
    "div": ("fdiv", "sdiv", "udiv", "and"),
    "rem": ("frem", "srem", "urem", "urem"),
    "shr": ("", "ashr", "lshr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne", "icmp ne"),
    "sum of lanes": ("fadd", "add", "add", "or"),
    "prod of lanes": ("fmul", "mul", "mul", "and"),
    "max of lanes": ("fmax", "smax", "umax", "or"),
    "min of lanes": ("fmin", "smin", "umin", "and"),
}


class Value(NamedTuple):
    name: str
    dtype: torch.dtype
    width: int = 1

    @property
    def type(self) -> str:
        return _TYPES[self.dtype] if self.width == 1 else f"<{self.width} x {_TYPES[self.dtype]}>"

    @property
    def suffix(self) -> str:
        scalar = ("f" if self.dtype.is_floating_point else "i") + str(_BITS[self.dtype])
        return scalar if self.width == 1 else f"v{self.width}{scalar}"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


FROM, TO = Value("%from", torch.int64), Value("%to", torch.int64)  # a thread's steps of a loop


def constant(number: Any, dtype: torch.dtype = torch.int64) -> Value:
    if dtype.is_floating_point:
        with np.errstate(over="ignore"):
            rounded = float(np.float32(number)) if dtype == torch.float32 else float(number)
        return Value("0x" + struct.pack(">d", rounded).hex(), dtype)
    return Value(str(bool(number)).lower() if dtype == torch.bool else str(int(number)), dtype)


def identity(reduction: str, dtype: torch.dtype) -> Value:
    if reduction in ("sum", "prod") or dtype == torch.bool:
        return constant(reduction in ("min", "prod"), dtype)
    if dtype.is_floating_point:
        return constant(math.inf if reduction == "min" else -math.inf, dtype)
    return constant(torch.iinfo(dtype).max if reduction == "min" else torch.iinfo(dtype).min, dtype)


def powers_of_two(total: int) -> list[int]:
    """Across a loop, LLVM keeps a vector in one piece only if its width is one of these."""
    return [1 << bit for bit in reversed(range(total.bit_length())) if total >> bit & 1]


def _instruction(op: str, dtype: torch.dtype) -> str:
    kind = 0 if dtype.is_floating_point else 3 if dtype == torch.bool else 2 - dtype.is_signed
    return _INSTRUCTIONS[op][kind] if op in _INSTRUCTIONS else op


class Emitter:
    def __init__(self) -> None:
        self.variables: list[str] = []
        self.lines: list[str] = []
        self.declarations: set[str] = set()

    def emit(self, text: str, dtype: torch.dtype = torch.int64, width: int = 1) -> Value:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return Value(name, dtype, width)

    def variable(self, first: Value) -> Value:
        """A place for a value that changes in a loop. LLVM turns it into a register."""
        place = first._replace(name=f"%m{len(self.variables)}")
        self.variables.append(f"{place.name} = alloca {place.type}")
        self.assign(place, first)
        return place

    def array(self, dtype: torch.dtype, size: int) -> str:
        name = f"%m{len(self.variables)}"
        self.variables.append(f"{name} = alloca [{size} x {_TYPES[dtype]}], align 64")
        return name

    def assign(self, place: Value, value: Value) -> None:
        self.lines.append(f"store {value}, ptr {place.name}")

    def current(self, place: Value) -> Value:
        return self.emit(f"load {place.type}, ptr {place.name}", place.dtype, place.width)

    @contextmanager
    def loop(self, stop: int, step: int = 1, shared: bool = False) -> Iterator[Value]:
        """It runs at least once. If it is `shared`, this thread takes its own steps."""
        if stop <= step:
            yield constant(0)
            return
        first, end = constant(0), constant(stop)
        if shared:
            first, end = (self.index(constant(0), 0, [(bound, step)]) for bound in (FROM, TO))
        counter, label = self.variable(first), f"loop{len(self.lines)}"
        self.lines += [f"br label %{label}", f"{label}:"]
        yield (index := self.current(counter))
        self.assign(counter, following := self.index(index, step))
        more = self.binary("lt", following, end)
        self.lines += [f"br {more}, label %{label}, label %{label}.end", f"{label}.end:"]

    @contextmanager
    def set_bits(self, place: Value) -> Iterator[Value]:
        """A loop over the positions of the bits that are set in a variable, from the lowest."""
        label = f"bits{len(self.lines)}"
        with self.only_if(self.binary("ne", self.current(place), constant(0))):
            self.lines += [f"br label %{label}", f"{label}:"]
            bits = self.current(place)
            yield self.call("cttz.i64", bits, bits, constant(True, torch.bool))
            self.assign(
                place, rest := self.binary("and", bits, self.binary("sub", bits, constant(1)))
            )
            more = self.binary("ne", rest, constant(0))
            self.lines += [f"br {more}, label %{label}, label %{label}.end", f"{label}.end:"]

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        label = f"if{len(self.lines)}"
        self.lines += [f"br {condition}, label %{label}, label %{label}.end", f"{label}:"]
        yield
        self.lines += [f"br label %{label}.end", f"{label}.end:"]

    def tiles(
        self, size: int, tile: int, powers: bool = False, shared: bool = False
    ) -> Iterator[tuple[Value, int]]:
        """The start and size of each tile: a loop over the whole ones, and then the rest."""
        start = size - size % tile
        if start:
            with self.loop(start, tile, shared) as index:
                yield index, tile
        for piece in powers_of_two(size % tile) if powers else filter(None, [size % tile]):
            with self.only_if(self.binary("eq", FROM, constant(0))) if shared else nullcontext():
                yield constant(start), piece
            start += piece

    def index(self, start: Value, offset: int, terms: Sequence[tuple[Value, int]] = ()) -> Value:
        """start + offset + Σ value * stride."""
        for value, stride in ((constant(1), offset), *terms):
            if stride and value.name != "0":
                scaled = self.emit(f"mul nsw {value}, {stride}")
                start = self.emit(f"add nsw {start}, {scaled.name}")
        return start

    def shuffle(self, first: Value, lanes: Sequence[int], second: Value | None = None) -> Value:
        if first.width == 1:
            vector = f"<1 x {first.type}>"
            single = self.emit(f"insertelement {vector} poison, {first}, i32 0")
            operands = f"{vector} {single.name}, {vector} poison"
        elif len(lanes) == 1:
            return self.emit(f"extractelement {first}, i32 {lanes[0]}", first.dtype)
        else:
            operands = f"{first}, {second or first.type + ' zeroinitializer'}"
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.emit(f"shufflevector {operands}, {mask}", first.dtype, len(lanes))

    def splat(self, value: Value, width: int) -> Value:
        if value.width == width:
            return value
        if not value.name.startswith("%"):
            return Value(f"<{', '.join([str(value)] * width)}>", value.dtype, width)
        return self.shuffle(value, [0] * width)

    def lane(self, value: Value, lane: int) -> Value:
        return value if value.width == 1 else self.shuffle(value, [lane])

    def vector(self, lanes: Sequence[Value], width: int) -> Value:
        """Lanes past those given are 0."""
        if width == 1:
            return lanes[0]
        result = Value("zeroinitializer", lanes[0].dtype, width)
        for position, lane in enumerate(lanes):
            result = self.emit(f"insertelement {result}, {lane}, i32 {position}", lane.dtype, width)
        return result

    def _widened(self, values: Sequence[Value]) -> list[Value]:
        width = max(value.width for value in values)
        return [self.splat(value, width) for value in values]

    def binary(self, op: str, left: Value, right: Value) -> Value:
        if op in ("max", "min"):  # a NaN on either side wins
            ahead = self.binary("lt", *((right, left) if op == "max" else (left, right)))
            return self.select(self.binary("ne", left, left), left, self.select(ahead, left, right))
        left, right = self._widened([left, right])
        instruction = _instruction({"sum": "add", "prod": "mul"}.get(op, op), left.dtype)
        if left.dtype == torch.float32 and instruction in ("fadd", "fsub", "fmul"):
            instruction += " contract"  # allows fused multiply-add
        dtype = torch.bool if "cmp" in instruction else left.dtype
        return self.emit(f"{instruction} {left}, {right.name}", dtype, left.width)

    def select(self, *operands: Value) -> Value:
        condition, yes, no = self._widened(operands)
        return self.emit(f"select {condition}, {yes}, {no}", yes.dtype, yes.width)

    def call(self, intrinsic: str, result: Value, *args: Value, flags: str = "") -> Value:
        self.declarations.add(
            f"declare {result.type} @llvm.{intrinsic}({', '.join(a.type for a in args)})"
        )
        text = f"call {flags} {result.type} @llvm.{intrinsic}({', '.join(map(str, args))})"
        return self.emit(text, result.dtype, result.width)

    def function(self, name: str, *operands: Value) -> Value:
        args = self._widened(operands)
        return self.call(f"{name}.{args[0].suffix}", args[0], *args)

    def c_function(self, name: str, *operands: Value) -> Value:
        self.declarations.add(f"declare double @{name}({', '.join('double' for _ in operands)})")
        width, results = max(operand.width for operand in operands), []
        for lane in range(width):
            args = ", ".join([str(self.lane(operand, lane)) for operand in operands])
            results.append(self.emit(f"call double @{name}({args})", torch.float64))
        return self.vector(results, width)

    def across_lanes(self, reduction: str, value: Value) -> Value:
        if value.width == 1:
            return value
        name = _instruction(f"{reduction} of lanes", value.dtype)
        intrinsic, scalar = f"vector.reduce.{name}.{value.suffix}", value._replace(width=1)
        if name in ("fadd", "fmul"):
            start = constant(-0.0 if name == "fadd" else 1, value.dtype)
            return self.call(intrinsic, scalar, start, value, flags="reassoc")
        if not value.dtype.is_floating_point:
            return self.call(intrinsic, scalar, value)
        any_nan = self.across_lanes("max", self.binary("ne", value, value))  # in torch it wins
        otherwise = self.call(intrinsic, scalar, value, flags="nnan nsz")
        return self.select(any_nan, constant(math.nan, value.dtype), otherwise)

    def cast(self, value: Value, dtype: torch.dtype, instruction: str | None = None) -> Value:
        source, result = value.dtype, value._replace(dtype=dtype)
        if dtype == torch.bool:
            return self.binary("ne", value, constant(0, source))
        if instruction is None:
            grows = _BITS[dtype] > _BITS[source]
            signed = source != torch.bool and source.is_signed
            instruction = {
                (True, True): "fpext" if grows else "fptrunc",
                (True, False): "fptosi" if dtype.is_signed else "fptoui",
                (False, True): "sitofp" if signed else "uitofp",
                (False, False): ("sext" if signed else "zext") if grows else "trunc",
            }[source.is_floating_point, dtype.is_floating_point]
        result = self.emit(f"{instruction} {value} to {result.type}", dtype, value.width)
        # Converting a NaN gives poison, which would let LLVM drop the check on an index.
        return (
            self.emit(f"freeze {result}", dtype, value.width) if "fpto" in instruction else result
        )

    def _pointer(self, base: str, dtype: torch.dtype, position: Value) -> str:
        element = "i8" if dtype == torch.bool else _TYPES[dtype]
        pointer = self.emit(f"getelementptr {element}, ptr {base}, {position}")
        return f"ptr {pointer.name}, align {dtype.itemsize}"

    def prefetch(self, base: str, dtype: torch.dtype, position: int) -> None:
        """Any address will do."""
        pointer = self.emit(f"getelementptr {_TYPES[dtype]}, ptr {base}, i64 {position}").name
        self.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.lines.append(f"call void @llvm.prefetch.p0(ptr {pointer}, i32 0, i32 3, i32 1)")

    def load(self, base: str, dtype: torch.dtype, position: Value, width: int = 1) -> Value:
        stored = Value("", torch.uint8 if dtype == torch.bool else dtype, width)
        value = self.emit(
            f"load {stored.type}, {self._pointer(base, dtype, position)}", *stored[1:]
        )
        return self.cast(value, dtype) if dtype == torch.bool else value

    def store(self, base: str, position: Value, value: Value) -> None:
        pointer = self._pointer(base, value.dtype, position)
        stored = self.cast(value, torch.uint8) if value.dtype == torch.bool else value
        self.lines.append(f"store {stored}, {pointer}")
