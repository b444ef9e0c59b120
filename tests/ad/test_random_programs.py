"""On seeded random programs, all ways to compute one thing agree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf

from pinnate import ad, nn

#: Each maps two square matrices with entries of order one to another.
MOVES = [
    lambda a, b: a * b - b,
    lambda a, b: a / (1 + b**2),
    lambda a, b: np.sin(a) + np.exp(-(b**2)) * erf(a),
    lambda a, b: np.log1p(a * a) - (1.5 + np.tanh(a)) ** np.sin(b),
    lambda a, b: np.arctan2(a, 2 + np.sin(b)) + np.hypot(b, 1),
    lambda a, b: np.where(a > 0.1, nn.softplus(b), nn.silu(a)),
    lambda a, b: np.maximum(a, b.T - 0.1) - np.clip(b, -0.5, 0.4),
    lambda a, b: np.tanh(a @ b),
    lambda a, b: np.einsum("ii,jk,k->kj", a, b, a[0]) / len(a),
    lambda a, b: a - b.mean(0) * a.var(1, keepdims=True) + b.max(),
    lambda a, b: np.cumsum(a, 1)[::-1] / len(a) + np.roll(b, 1, 0),
    lambda a, b: np.pad(a, 1)[2:, :-2] + b[[0] * len(b)],
    lambda a, b: np.concatenate([a[1:], b[:1]]).reshape(a.shape, order="F"),
    lambda a, b: np.linalg.solve(a @ a.T + np.eye(len(a)), b),
    lambda a, b: b * np.linalg.slogdet(a.T @ a + np.eye(len(a)))[1] / np.linalg.norm(b + 3),
    lambda a, b: ad.grad(lambda c: np.sin(c * b).sum())(a),
    lambda a, b: ad.jvp(lambda c: np.tanh(c @ a), (a,), (b,))[1],
    lambda a, b: ad.vmap(lambda row, column: row * np.cos(column @ a[0]), (0, 1))(a, b),
]


def random_program(seed):
    rng = np.random.default_rng(seed)
    steps = [(rng.integers(len(MOVES)), rng.integers(i + 2)) for i in range(7)]

    def program(x):
        values = list(x)
        for move, other in steps:
            values.append(MOVES[move](np.arcsinh(values[-1]), values[other]))
        return np.sin(values[-1]).sum(0)

    n = rng.integers(2, 6)
    return program, rng.normal(size=(2, n, n))


@pytest.mark.parametrize("seed", range(40))
def test_forward_equals_reverse_and_finite_differences(seed):
    f, x = random_program(seed)
    assert_allclose(ad.jacfwd(f)(x), ad.jacrev(f)(x), 1e-9, 1e-12)
    ad.check_grads(f, (x,), order=2)


@pytest.mark.parametrize("seed", range(100, 112))
def test_eager_equals_jit_in_numpy_and_in_c(seed):
    f, x = random_program(seed)
    dtype, tolerance = [(np.float64, 1e-10), (np.float32, 1e-3)][seed % 3 == 0]
    batch = (x + np.linspace(0, 1, 37)[:, None, None, None]).astype(dtype)
    function = ad.vmap(ad.value_and_grad(lambda x: f(x).sum()))
    eager = function(batch)
    assert_allclose(eager[0][0], f(batch[0]).sum(), tolerance, tolerance)
    for device in ("numpy", "cpu"):
        for found, expected in zip(ad.jit(function, device=device)(batch), eager, strict=True):
            assert_allclose(found, expected, tolerance, tolerance, strict=True)
