"""Each lowering against eager torch, over seeded random shapes, strides and special values."""

import math
import random

import llvmlite.binding as llvm
import pytest
import torch
import torch.nn.functional as F
from capture.replaying import check, with_gradients

from rlexp.capture import native
from rlexp.capture.codegen import module
from rlexp.capture.codegen.handover import write_handover
from rlexp.capture.lowering import LOWERINGS, lower
from rlexp.capture.lowering.composites import COMPOSITES
from rlexp.capture.lowering.pointwise import COMPARISONS, POINTWISE
from rlexp.capture.native import Program
from rlexp.capture.recorder import record

SIDES = [1, 2, 3, 5, 8, 11, 16, 24, 33, 64, 70]
TRIALS = 3
SPECIAL = torch.tensor([math.nan, math.inf, -math.inf, 0.0, 1.0, -1.0, 1e-20, 50.0, -120.0, 3e38])


def scrambled(rng, *shape):
    """Normal numbers, laid out in memory in a random order of axes, sometimes with gaps."""
    order = rng.sample(range(len(shape)), len(shape))
    step = rng.choice([1, 1, 2])
    stored = torch.randn([shape[axis] * step for axis in order])
    return stored[(slice(None, None, step),) * len(shape)].permute(
        *map(order.index, range(len(shape)))
    )


def trials(name):
    for trial in range(TRIALS):
        rng = random.Random(f"{name}{trial}")
        torch.manual_seed(rng.getrandbits(32))
        yield rng


SMOOTH = {
    "arithmetic": lambda x, y: torch.add(x, y, alpha=2) - (3 - x) * torch.sub(-y, x, alpha=0.5),
    "divide": lambda x, y: x / (y.abs() + 1) + (x * x + 1).reciprocal(),
    "roots": lambda x, y: (x.abs() + 0.1).sqrt() + (y**2 + 1).rsqrt() + x.sign(),
    "trigonometry": lambda x, y: x.sin() * y.cos(),
    "powers": lambda x, y: x**3 + (y.abs() + 1) ** 0.7 + 0.9**x + x**0,
    "logarithms": lambda x, y: x.exp() + (y.abs() + 1e-2).log() + x.abs().log1p(),
    "extremes": lambda x, y: torch.maximum(x, y) + 2 * torch.minimum(x, y),
    "clamps": lambda x, y: x.clamp(-0.5, 0.3) + y.clamp_min(0) + y.clamp_max(1) + x.clamp(min=y),
    "lerp": lambda x, y: x.lerp(y, 0.1) + x.lerp(y, 0.9) + torch.addcmul(x, x, y, value=2),
    "relu": lambda x, y: F.relu(x) + F.leaky_relu(y, 0.1),
    "squashing": lambda x, y: x.tanh() * y.sigmoid(),
    "activations": lambda x, y: F.elu(x, 0.7) + F.silu(y) + F.softplus(30 * x) + F.softplus(y, 2),
    "where": lambda x, y: torch.where(x > y, x, 2.0) + x.masked_fill(y <= 0, 3),
    "sums": lambda x, y: x.sum(0) + (x * y).mean(1, keepdim=True) + x.sum() + y.mean(),
    "amax": lambda x, y: x.amax(0) + (x + y).amin(1, keepdim=True) + x.max() + x.min(),
    "max_dim": lambda x, y: x.max(1)[0][:, None] + (x * y).min(0)[0],
    "softmax": lambda x, y: x.softmax(1) + (x * y).log_softmax(0) + x.log_softmax(-1),
    "logsumexp": lambda x, y: (30 * x).logsumexp(1, keepdim=True) + x.logsumexp(0) * y,
    "layer_norm": lambda x, y: (
        F.layer_norm(x, y.shape, y, y * y, eps=0.1) + F.layer_norm(x, x.shape, eps=0.1)
    ),
    "losses": lambda x, y: (
        F.huber_loss(2 * x, y.expand_as(x), reduction="none", delta=0.7)
        + F.huber_loss(x, x * y)
        + F.mse_loss(x, x * y, reduction="sum")
    ),
    "joins": lambda x, y: torch.stack([torch.cat([x, x * y], 1), torch.cat([x + y, x], -1)], 1),
    "slices": lambda x, y: x[::2, -1:] + x[-1] * y.flip(0) + x.flip(0, 1)[::2],
}


@pytest.mark.parametrize("name", SMOOTH)
def test_values_and_gradients_match_eager(name):
    for rng in trials(name):
        rows, columns = rng.choices(SIDES, k=2)
        x, y = scrambled(rng, rows, columns), scrambled(rng, columns)
        check(with_gradients(SMOOTH[name]), x, y, atol=1e-5 * rows * columns)


EXACT = {
    "comparisons": lambda x, i: (x < i, x <= 0, x > 0.5, i >= 1, i == 2, x != x, x.isnan()),
    "logic": lambda x, i: ((x > 0).logical_and(i), (x > 0).logical_or(i > 0), i.logical_not()),
    "bits": lambda x, i: (i & 6, i | 1, i ^ -3, ~i, ~(x > 0), i >> 2, i * (2**62 + 1)),
    "integer_division": lambda x, i: (i // 3, i % 3, i % -4, i // (i.abs() + 1), i / 2, i**2),
    "float_division": lambda x, i: (x % 0.75, x.double() % -2, x // 0.5),
    "casts": lambda x, i: (
        x.long(),
        i.float(),
        i.bool(),
        x.double(),
        i.int(),
        i.abs().byte() / 255,
    ),
    "counts": lambda x, i: ((x > 0).sum(1), (x > 2).any(), (x > -2).all(0), i.sum(), i.amax(1)),
    "of_integers": lambda x, i: (i.abs().byte().any(1), i.abs().byte().all(0), i.logsumexp(1)),
    "positions": lambda x, i: (x.argmax(1), x.argmin(0), x.argmax(), i.argmax(1), i.max(0)[1]),
    "cumsum": lambda x, i: (x[:, :16].double().cumsum(1), i[:9].cumsum(0)),
    "factories": lambda x, i: (
        torch.arange(2, 20, 3) + torch.zeros(6),
        torch.arange(0, 1, 0.25) * torch.tensor([1.0, 2, 3, 4]),
        torch.full((2,), 7) + torch.ones(2),
        torch.full_like(x, 2) + torch.ones_like(x) + x.new_zeros(1) + x.new_ones(1),
    ),
    "doubles": lambda x, i: (x.double().exp(), x.double().abs().log(), x.double().tanh()),
    "in_place": lambda x, i: x.clone().mul_(2).add_(i).clamp_(min=-1).T.clone().sub_(1).relu_(),
}


@pytest.mark.parametrize("name", EXACT)
def test_other_dtypes_match_eager(name):
    for rng in trials(name):
        shape = rng.choices(SIDES, k=2)
        check(EXACT[name], scrambled(rng, *shape), torch.randint(-9, 9, shape))


@pytest.mark.parametrize(
    "function",
    [
        torch.exp,
        torch.log,
        torch.log1p,
        torch.tanh,
        torch.sin,
        torch.erf,
        torch.expm1,
        lambda x: x.double().cos(),
        torch.sigmoid,
        torch.relu,
        torch.sqrt,
        torch.abs,
        F.softplus,
        F.elu,
        F.leaky_relu,
        lambda x: x.clamp(-1, 1),
        lambda x: torch.maximum(x, x.flip(0)),
        lambda x: torch.minimum(x, x.flip(0)),
        lambda x: x.view(2, 5).amax(1),
        lambda x: x.view(5, 2).amin(1),
        lambda x: x.view(2, 5).argmax(1),
        lambda x: x.view(5, 2).softmax(1),
        lambda x: x[:8].view(4, 2) @ x[2:8].view(2, 3),
    ],
)
def test_nan_and_infinity_spread_as_in_torch(function):
    check(function, SPECIAL.clone())


@pytest.mark.parametrize(
    ("function", "low", "high"),
    [(torch.exp, -80, 88), (torch.tanh, -12, 12), (torch.log, 1e-30, 9), (torch.erf, -5, 5)],
)
def test_elementary_functions_are_accurate_to_a_few_ulps(function, low, high):
    x = torch.cat([torch.linspace(low, high, 20_000), torch.logspace(-20, 0, 500)])
    result = torch.zeros_like(x)
    Program(record(lambda: result.copy_(function(x))), threads=1).run(1, None)
    torch.testing.assert_close(result.double(), function(x.double()), rtol=5e-7, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("function", [torch.sin, torch.cos])
def test_sines_are_accurate_even_near_their_zeros_and_far_out(function, dtype):
    steps = torch.arange(-5_000, 5_000, dtype=torch.float64)
    x = torch.cat([steps / 500, steps * math.pi / 2, 1.003**steps]).to(dtype)
    result = torch.zeros_like(x)
    Program(record(lambda: result.copy_(function(x))), threads=1).run(1, None)
    eps = torch.finfo(dtype).eps
    torch.testing.assert_close(result.double(), function(x.double()), rtol=2 * eps, atol=eps**2)


def test_indexing_matches_eager():
    def read(x, rows, columns):
        return x[rows], x[:, columns[0]], x[rows[:, None], columns], x[rows - len(x)]

    def write(x, rows, columns):
        unique, added = x.clone(), x.clone()
        unique[rows[:1]] = 5.0
        added.index_put_((rows,), x[rows] * 2, accumulate=True)
        filled = x.index_fill(-1, columns[0], 2.5), x.index_fill(0, rows[0], x[0, 0])
        return unique, added, x.scatter(1, columns[:1, :1], 3.0), *filled

    for rng in trials("indexing"):
        height, width, count = rng.choices(SIDES, k=3)
        x, rows = scrambled(rng, height, width), torch.randint(height, (count,))
        columns = torch.randint(width, (count, 3))
        check(read, x, rows, columns)
        check(write, x, rows, columns, atol=1e-3)
        check(with_gradients(lambda x, r, c: x[r].gather(1, c)), x, rows, columns, atol=1e-3)


@pytest.mark.parametrize("trial", range(12))
def test_matrix_products_match_eager(trial):
    rng = next(trials(f"product{trial}"))
    m, k, n = rng.choices([*SIDES, 130], k=3)
    inputs = scrambled(rng, m, k), scrambled(rng, n, k), scrambled(rng, n)
    check(with_gradients(lambda *args: F.linear(*args).tanh()), *inputs, atol=3e-4)


@pytest.mark.parametrize("shape", [(64, 128, 11), (7, 16, 2), (2, 64, 37), (25, 32, 5)])
def test_narrow_products_match_eager(shape):
    torch.manual_seed(0)
    m, k, n = shape
    inputs = torch.randn(3, m, k), torch.randn(3, n, k), torch.randn(n)
    check(lambda x, w, b: (x @ w.mT + b).relu(), *inputs, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "sparse"), [((32, 64, 64), 3), ((300, 129, 120), 1), ((65, 250, 257), 2)]
)
def test_products_that_skip_zeros_match_eager(shape, sparse, monkeypatch):
    monkeypatch.setattr(module.CPU, "lanes", 8)
    monkeypatch.setattr(native, "_compiler_digest", lambda: "8 lanes")
    torch.manual_seed(0)
    m, k, n = shape
    inputs = torch.randn(m, k), torch.randn(n, k), torch.randn(n)
    inputs[0][1:3] = torch.tensor([[-1.0], [1.0]])  # rows of only zeros, and of none
    layer = with_gradients(lambda x, w, b: F.linear(x.relu(), w, b).relu())
    statements = lower(check(layer, *inputs, atol=3e-4), skips_zeros=True)
    assert sum(s.product.sparse for s in statements if s.product) == sparse


def test_batched_products_and_second_derivatives_match_eager():
    def hessian_product(x, w):
        w = w.detach().requires_grad_()
        loss = (x @ w).tanh().log_softmax(-1).exp().square().sum()
        [slope] = torch.autograd.grad(loss, w, create_graph=True)
        return torch.autograd.grad((slope * w.detach().cos()).sum(), w)

    for rng in trials("batched"):
        m, k, n = rng.choices(SIDES[:8], k=3)
        check(hessian_product, scrambled(rng, 3, m, k), scrambled(rng, 3, k, n), atol=1e-3)


@pytest.mark.parametrize("trial", range(6))
def test_convolutions_match_eager(trial):
    rng = next(trials(f"convolution{trial}"))
    batch, channels, filters = rng.choice([1, 3]), rng.choice([1, 4, 9]), rng.choice([1, 6, 32])
    options = {
        name: rng.choices([low, low + 1], k=2)
        for name, low in (("stride", 1), ("padding", 0), ("dilation", 1))
    }
    inputs = (
        scrambled(rng, batch, channels, 9, 12),
        scrambled(rng, filters, channels, *rng.choices([1, 3, 4], k=2)),
        scrambled(rng, filters),
    )
    check(with_gradients(lambda *args: F.conv2d(*args, **options)), *inputs, atol=3e-4)


def test_fusion_keeps_the_order_of_reads_and_writes():
    """Random in-place programs over overlapping views, where a wrong merge changes the result."""
    views = [lambda t: t, lambda t: t.T, lambda t: t.flip(0), lambda t: t[:1], lambda t: t.sum(1)]
    for seed in range(12):

        def program(*originals, seed=seed):
            rng, pool = random.Random(seed), [x.clone() for x in originals]
            for _ in range(14):
                target, source = rng.sample(pool, 2)
                value = rng.choice(views)(source)
                rng.choice([
                    lambda t, v: t.add_(v, alpha=0.5),
                    lambda t, v: t.T.copy_(v),
                    lambda t, v: t[2:5].mul_(0.5),
                    lambda t, v: pool.append((t * v).tanh()),
                    lambda t, v: pool.append(0.1 * (t @ t.T) + v),
                ])(target, value)  # fmt: skip
            return pool

        torch.manual_seed(seed)
        check(program, *torch.randn(3, 9, 9).clone().unbind(), atol=1e-3)


@pytest.mark.parametrize("index", [5, -6, 2**40])
def test_an_index_out_of_range_raises_and_writes_nowhere_else(index):
    memory, rows = torch.zeros(15), torch.tensor([0, 1])
    middle = memory[5:10]
    program = Program(record(lambda: middle.index_put_((rows,), torch.ones(2))), threads=1)
    rows[1] = index
    with pytest.raises(IndexError):
        program.run(1, None)
    assert not memory[:5].any() and not memory[10:].any()


def test_integer_division_by_zero_raises():
    x, divisor = torch.tensor([7]), torch.tensor([2])
    program = Program(record(lambda: x.copy_(x // divisor)), threads=1)
    divisor.zero_()
    with pytest.raises(IndexError, match="divided by zero"):
        program.run(1, None)


def test_denormals_are_flushed_only_during_the_call():
    x = torch.tensor([1.0])
    program = Program(record(lambda: x.mul_(1e-3)), threads=1)
    x.fill_(1e-37)
    program.run(1, None)
    assert x.item() == 0
    assert (torch.tensor([1e-37]).numpy() * 1e-3).item() > 0


def training_step():
    torch.manual_seed(0)
    inputs = torch.randn(13, 20), torch.randn(37, 20), torch.randn(37)
    return with_gradients(lambda *args: F.linear(*args).tanh().log_softmax(1)), *inputs


@pytest.mark.parametrize(("lanes", "registers"), [(4, 16), (4, 32), (16, 32)])
def test_other_vector_widths_give_the_same_results(monkeypatch, lanes, registers):
    monkeypatch.setattr(module.CPU, "lanes", lanes)
    monkeypatch.setattr(module.CPU, "registers", registers)
    monkeypatch.setattr(native, "_compiler_digest", lambda: f"{lanes} {registers}")
    check(*training_step(), atol=1e-4)


@pytest.mark.parametrize(
    "cpu",
    [
        module.CPU("aarch64-unknown-linux-gnu", "generic", "+neon"),
        module.CPU("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f"),
    ],
)
def test_it_compiles_for_other_cpus(cpu):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    if cpu.triple.split("-")[0] not in native.host().triple:
        try:
            llvm.Target.from_triple(cpu.triple)
        except RuntimeError:
            pytest.skip("this llvmlite has no backend for that CPU")
    text, _ = module.write_module(check(*training_step(), atol=1e-4), cpu)
    assert native.compile_module(text, cpu).startswith(b"\x7fELF")
    assert native.compile_module(write_handover(cpu), cpu).startswith(b"\x7fELF")


def test_every_table_entry_names_a_real_op():
    names = {*LOWERINGS, *POINTWISE, *COMPARISONS, *COMPOSITES} - {"literal"}
    assert [name for name in names if not hasattr(torch.ops.aten, name)] == []


def test_recordings_that_differ_in_their_numbers_share_their_code():
    def run(rate, limit):
        x = torch.tensor([1.0, 8.0])
        recording = record(lambda: x.lerp_((x * rate + limit).clamp(max=2 * limit), rate) * 1)
        recording.writes.undo()
        (program := Program(recording, threads=1)).run(1, None)
        return program.key, x.tolist()

    (key, first), (same_key, second) = run(0.25, 2), run(0.125, 3)
    assert key == same_key
    assert (first, second) == ([1.3125, 7.0], [1.265625, 7.5])
