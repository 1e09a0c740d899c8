"""PyTorch as people write it, as functions of a matrix x and a matrix y of the same shape."""

import math

import pytest
import torch
import torch.nn.functional as F
from capture.replaying import check, with_gradients
from torch import distributions as D
from torch import nn

SHAPE = (6, 24)


def labels(y, count=24):
    return y.detach().abs().mul(99).long()[:, 0] % count


def image(x):
    return x.reshape(2, 2, 6, 6)


def tokens(x):
    return x.reshape(6, 3, 8)


def layer(make, shaped=lambda x: x, result=lambda out: out):
    """Its value, with its parameters' gradients added in."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = make()

    def function(x, y):
        out = result(module(shaped(x)))
        slopes = torch.autograd.grad(out.sin().sum(), [*module.parameters()], retain_graph=True)
        return torch.cat([part.flatten() for part in (out, *slopes)])

    return function


def first(pair):
    return pair[0]


def joined(*parts):
    return torch.cat([part.flatten() for part in parts])


def masked(x, y):
    x = x.clone()
    x[y > 0.5] = 2.0
    x[y[:, 0] > 0] = torch.arange(24.0)
    x[:, y[0] > 1] = -1
    x[y[:, 1] > 0, 2] = 7
    return x


def picked(x, y):
    x, rows, cells = x.clone(), y[:, 0] > 0.5, y < 0
    x[rows] = y[rows] * torch.arange(24.0)
    x[cells] += (-y[cells]).log()
    x[rows, 2:5] = x[rows, :3].clamp(max=0.5) - y[rows, 1:2]
    x = x + (y[0, 0] * (1 - y.sigmoid()[cells]).log()).sum()
    return x * (x - y)[cells].square().mean() + y[rows].sum()


def squashed(x, y):
    policy = D.TransformedDistribution(D.Normal(x, y.exp()), [D.TanhTransform()])
    return policy.log_prob(y.detach().tanh() * 0.9)


def scores(distribution, value):
    return joined(distribution.log_prob(value.detach()), distribution.entropy())


# Each is checked with its gradients.
DIFFERENTIABLE = {
    "smooth_l1": lambda x, y: F.smooth_l1_loss(x, y, beta=0.5) + F.l1_loss(x, y),
    "cross_entropy": lambda x, y: (
        F.cross_entropy(x, labels(y), label_smoothing=0.1) + F.cross_entropy(x, y.softmax(1))
    ),
    "nll": lambda x, y: F.nll_loss(x, labels(y), reduction="none"),
    "bce": lambda x, y: F.binary_cross_entropy(x.sigmoid(), y.detach().sigmoid()),
    "bce_logits": lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid()),
    "kl_div": lambda x, y: F.kl_div(x.log_softmax(1), y.softmax(1), reduction="batchmean"),
    "cosine": lambda x, y: F.cosine_similarity(x, y) + F.pairwise_distance(x, y),
    "cdist": lambda x, y: torch.cdist(x, y),
    "norms": lambda x, y: x.norm() + y.norm(1, dim=0) + x.norm(math.inf) + F.normalize(y),
    "spreads": lambda x, y: x.std() + y.var(0) + x.std(1, keepdim=True, correction=0),
    "std_mean": lambda x, y: joined(*torch.std_mean(x, 1), *torch.var_mean(y)),
    "gelu": lambda x, y: F.gelu(3 * x) + F.gelu(y, approximate="tanh"),
    "mish": lambda x, y: F.mish(x) + F.logsigmoid(y),
    "hard": lambda x, y: F.hardtanh(x) + F.relu6(4 * y) + F.hardswish(3 * x) + F.hardsigmoid(y),
    "elus": lambda x, y: F.selu(x) + F.celu(y, 0.5) + F.softsign(x) + F.tanhshrink(y),
    "in_place": lambda x, y: F.hardtanh(x * 1, inplace=True) + F.silu(y * 1, inplace=True),
    "glu": lambda x, y: F.glu(x),
    "prelu": layer(lambda: nn.PReLU(24)),
    "symlog": lambda x, y: x.sign() * x.abs().log1p() + y.expm1() + torch.logaddexp(x, y),
    "angles": lambda x, y: torch.atan2(x, y) + x.atan() + y.tanh().mul(0.9).asin() + x.hypot(y),
    "hyperbolic": lambda x, y: x.sinh() + y.cosh() + x.asinh() + (0.9 * y.tanh()).atanh(),
    "special": lambda x, y: x.erf() + (y * y + 0.1).lgamma() + x.exp().digamma() + y.exp().log2(),
    "logit": lambda x, y: x.sigmoid().logit() + torch.xlogy(x, y.exp()) + x.nan_to_num(),
    "group_norm": layer(lambda: nn.GroupNorm(4, 24)),
    "batch_norm": layer(lambda: nn.BatchNorm1d(24)),
    "batch_norm_2d": layer(lambda: nn.BatchNorm2d(2).eval(), image),
    "instance_norm": layer(lambda: nn.InstanceNorm2d(2, affine=True), image),
    "weight_norm": layer(lambda: nn.utils.parametrizations.weight_norm(nn.Linear(24, 5))),
    "bilinear": lambda x, y: F.bilinear(x[:, :3], y[:, :8], tokens(x)),
    "embedding": lambda x, y: F.embedding(labels(y, 6).view(2, 3), x, padding_idx=1),
    "max_pool": lambda x, y: joined(F.max_pool2d(image(x), 2), F.max_pool1d(tokens(y), 3, 2, 1)),
    "ceil_pool": lambda x, y: joined(
        F.max_pool2d(image(x), 3, 2, ceil_mode=True),
        F.avg_pool2d(image(y), (3, 2), (2, 3), 1, True, False),
    ),
    "avg_pool": lambda x, y: joined(F.avg_pool2d(image(x), 3, 2, 1), F.avg_pool1d(tokens(y), 2)),
    "adaptive_pool": lambda x, y: joined(
        F.adaptive_avg_pool2d(image(x), (4, 3)), F.adaptive_avg_pool2d(image(y), 1)
    ),
    "adaptive_max": lambda x, y: F.adaptive_max_pool2d(image(x), (1, 2)),
    "conv1d": layer(lambda: nn.Conv1d(3, 4, 3, 2, 1), tokens),
    "grouped": layer(lambda: nn.Conv2d(2, 4, 3, padding="same", groups=2), image),
    "transposed": layer(lambda: nn.ConvTranspose2d(2, 3, 3, 2, 1, 1), image),
    "padding": lambda x, y: joined(
        F.pad(x, (1, -2), value=3),
        *(F.pad(image(y), (1, 2, 2, 0), m) for m in ("replicate", "reflect", "circular")),
    ),
    "upsample": lambda x, y: F.interpolate(image(x), scale_factor=2),
    "bilinear_upsample": lambda x, y: F.interpolate(image(x), scale_factor=2, mode="bilinear"),
    "sort": lambda x, y: x.sort(0).values + y.sort(descending=True).values,
    "long_sort": lambda x, y: x.flatten().sort().values * y.flatten().sort(0, True).values,
    "topk": lambda x, y: x.topk(3).values + y.topk(9, largest=False).values[:, 6:],
    "median": lambda x, y: x.median(0).values + y.median() + y.kthvalue(2, 0).values,
    "quantile": lambda x, y: x.quantile(0.3, 0),
    "attention": lambda x, y: F.scaled_dot_product_attention(
        image(x), image(y), image(x * y), is_causal=True
    ),
    "transformer": layer(lambda: nn.TransformerEncoderLayer(8, 2, 8, 0, batch_first=True), tokens),
    "gru_cell": layer(lambda: nn.GRUCell(24, 5)),
    "lstm_cell": layer(lambda: nn.LSTMCell(24, 5), result=first),
    "gru": layer(lambda: nn.GRU(8, 5, batch_first=True), tokens, first),
    "lstm": layer(lambda: nn.LSTM(8, 5, batch_first=True), tokens, first),
    "double_product": lambda x, y: (x.double() @ y.double().T).tanh(),
    "vector_products": lambda x, y: x @ y[0] + x[0] @ y[1] + torch.outer(x[:, 0], y[0]).sum(1),
    "scaled_products": lambda x, y: joined(
        torch.addmm(x[:, :6], x, y.T, beta=2, alpha=0.5),
        torch.baddbmm(tokens(x)[..., :3], tokens(x), tokens(y).mT),
    ),
    "cumulative": lambda x, y: x.cumsum(1) + y.cumsum(0) + x.flatten().cumsum(0).view_as(x),
    "products": lambda x, y: (1 + x / 9).cumprod(1) + y.prod(0),
    "rearranging": lambda x, y: joined(
        x.roll(2, 1), y.roll((1, -1), (0, 1)), x.repeat(2, 1), y.repeat_interleave(2, 0), x.diff()
    ),
    "triangles": lambda x, y: joined(x.tril(), y.triu(1), x.diagonal(), y[0].diag(), x.trace()),
    "lookups": lambda x, y: joined(
        x.index_select(1, labels(y)),
        x.take(labels(y)),
        x.index_add(1, labels(y), y[:, :6]),
        tokens(x)[labels(y, 6), :, labels(y, 8)],
        x.take_along_dim(labels(y)[:, None], 1),
    ),
    "masked": masked,
    "picked": picked,
    "categorical": lambda x, y: scores(D.Categorical(logits=x), labels(y)),
    "one_hot_categorical": lambda x, y: scores(
        D.OneHotCategorical(x.softmax(1)), F.one_hot(labels(y), 24)
    ),
    "normal": lambda x, y: scores(D.Independent(D.Normal(x, y.exp()), 1), x * y),
    "bernoulli": lambda x, y: scores(D.Bernoulli(logits=x), (y > 0).float()),
    "beta": lambda x, y: scores(D.Beta(x.exp() + 1, y.exp() + 1), y.sigmoid()),
    "multivariate": lambda x, y: scores(
        D.MultivariateNormal(x[:, :3], y[:3] @ y[:3].T + torch.eye(3)), y[:, :3]
    ),
    "squashed": squashed,
    "divergences": lambda x, y: joined(
        D.kl_divergence(D.Normal(x, y.exp()), D.Normal(y, 1.0)),
        D.kl_divergence(D.Categorical(logits=x), D.Categorical(logits=y)),
    ),
}

# What envs are written with. Here y holds integers from -9 to 8.
EXACT = {
    "rounding": lambda x, y: (x.floor(), x.ceil(), (y / 2).round(), x.trunc(), x.frac(), y.floor()),
    "decimals": lambda x, y: (x.round(decimals=1), (9 * x).fmod(2), y.fmod(4)),
    "integers": lambda x, y: (
        y.div(4, rounding_mode="trunc"),
        y << 2,
        2 ** y.abs(),
        y ** y.abs().clamp(max=5),
        y @ y.T,
        y.to(torch.int8) * 3,
        y.short() - 1,
        y.prod(0),
    ),
    "logic": lambda x, y: (
        (x > 0) ^ (y > 0),
        (x > 0).logical_xor(y),
        (x / y).isfinite(),
        (x / y).isinf(),
        torch.isclose(x, x.round(), atol=0.1),
        torch.isin(y, torch.tensor([1, 3])),
        y.count_nonzero(1),
    ),
    "searching": lambda x, y: (
        torch.searchsorted(y.sort().values, y),
        torch.searchsorted(y[0].sort().values, y, right=True),
        torch.bucketize(x, torch.tensor([-1.0, 0, 0.5])),
    ),
    "ties": lambda x, y: (*y.sort(stable=True), *y.flatten().sort(stable=True, descending=True)),
    "sorting_nan": lambda x, y: (x.log().argsort(stable=True), x.log().flatten().sort().values),
    "top_of_few": lambda x, y: (
        x.masked_fill(torch.arange(24) > 0, -math.inf).topk(3).indices.sort().values.diff() > 0,
        x.log().topk(3, largest=False).values,
        x.T.log().topk(2, 0).values,
    ),
    "edges": lambda x, y: (x // (y % 2), (x * 400).to(torch.uint8)),
    "from_tensors": lambda x, y: (
        torch.tensor([[x[0, 0], 2], [y[0, 0], x.sum()]]),
        x.new_tensor((x[0, 1], x[1, :1])),
        torch.as_tensor([x[0, 0] > 0, x[0, 1] > 0]),
    ),
    "making": lambda x, y: (
        torch.eye(3),
        torch.linspace(-1, 1, 5),
        x.new_full((2,), 3),
        F.one_hot(y.abs(), 10),
        torch.as_tensor([1, 2]).repeat(2),
        *torch.meshgrid(x[0], x[1], indexing="ij"),
    ),
    "extremes": lambda x, y: (*x.aminmax(dim=1), torch.fmax(x.log(), x)),
    "geometry": lambda x, y: (torch.linalg.cross(x[:, :3], x[:, 3:6]), x.deg2rad(), x.tan().atan()),
    "out": lambda x, y: (torch.add(x, y, out=torch.empty_like(x)), torch.mul(x, y, out=x.new())),
    "foreach": lambda x, y: (
        *torch._foreach_norm([x, x[0]]),
        *torch._foreach_mul_([x.clone(), x[0].clone()], x[0, 0]),
    ),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_values_and_gradients_match_eager(name):
    torch.manual_seed(0)
    check(with_gradients(DIFFERENTIABLE[name]), torch.randn(SHAPE), torch.randn(SHAPE), atol=2e-4)


@pytest.mark.parametrize("name", EXACT)
def test_what_envs_are_written_with_matches_eager(name):
    torch.manual_seed(0)
    check(EXACT[name], torch.randn(SHAPE), torch.randint(-9, 9, SHAPE))
