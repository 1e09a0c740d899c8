"""Products, distances and small factorisations."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_LARGEST_FACTORISED = 32  # rows; each takes statements of its own


def _trilinear(*args: Any) -> Tensor:
    factors = [*args[:3]]
    for number, axes in enumerate(args[3:6]):
        for axis in axes:
            factors[number] = factors[number].unsqueeze(axis)
    return (factors[0] * factors[1] * factors[2]).sum(args[6])


def _distances(x: Tensor, y: Tensor, p: float, *_: Any) -> Tensor:
    return (x[..., :, None, :] - y[..., None, :, :]).norm(p, dim=-1)


def _distances_backward(grad: Tensor, x: Tensor, y: Tensor, p: float, _: Tensor) -> Tensor:
    with torch.enable_grad():
        distances = _distances(x := x.detach().requires_grad_(), y, p)
        return torch.autograd.grad((distances * grad).sum(), x)[0]


def _weight_norm_backward(grad: Tensor, v: Tensor, g: Tensor, norm: Tensor, dim: int) -> Any:
    along = (grad * v).sum([axis for axis in range(v.dim()) if axis != dim], keepdim=True) / norm
    return g / norm * (grad - v * along / norm), along


def _cholesky(x: Tensor, upper: bool = False, check_errors: bool = False) -> Any:
    """Column by column. Also, for each matrix, 0 if it is positive definite."""
    if x.shape[-1] > _LARGEST_FACTORISED:
        raise NotImplementedError
    rest, columns = x.mT if upper else x, []
    for i in range(x.shape[-1]):
        column = (rest[..., i] / rest[..., i, i, None].sqrt()).where(
            torch.arange(x.shape[-1]) >= i, 0
        )
        rest = rest - column[..., None] * column[..., None, :]
        columns.append(column)
    factor = torch.stack(columns, -2 if upper else -1)
    failed = ~(factor.diagonal(0, -2, -1) > 0)
    if check_errors:
        torch._assert_async(~failed.any())
    return factor, failed.any(-1) * (failed.int().argmax(-1) + 1)


def _solve_triangular(
    a: Tensor, b: Tensor, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if not left:
        return _solve_triangular(a.mT, b.mT, not upper, True, unitriangular).mT
    if (size := a.shape[-1]) > _LARGEST_FACTORISED:
        raise NotImplementedError
    rows = {}
    for i in reversed(range(size)) if upper else range(size):
        rows[i] = b[..., i, :] / (torch.ones_like if unitriangular else torch.clone)(
            a[..., i, i, None]
        )
        b = b - a[..., i, None] * rows[i][..., None, :]
    return torch.stack([rows[i] for i in range(size)], -2)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "linalg_cholesky_ex": _cholesky,
    "_linalg_check_errors": lambda info, *_, **__: torch._assert_async((info == 0).all()),
    "linalg_solve_triangular": _solve_triangular,
    "_trilinear": _trilinear,
    "_cdist_forward": _distances,
    "_cdist_backward": _distances_backward,
    "dot": lambda x, y: (x * y).sum(),
    "mv": lambda matrix, vector: matrix.mm(vector[:, None]),
    "_weight_norm_interface_backward": _weight_norm_backward,
}
