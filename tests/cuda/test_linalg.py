"""Damped least squares on the device, and on the host."""

import numpy as np
import pytest

from pinnate import backends
from pinnate.backends import linalg


def check_solves(backend, kind, dtype):
    rng = np.random.default_rng(0)
    whole, v = rng.normal(size=(7, 20)).astype(dtype), rng.normal(size=7).astype(dtype)
    parts = whole[:, :1].copy(), whole[:, 1:9].copy(), whole[:, 9:].copy("F")
    matrix = kind(map(backend.to_device, parts), 7, whole.dtype)
    tolerance = 100 * float(np.finfo(dtype).eps)
    assert matrix.largest == pytest.approx((whole @ whole.T).max(), rel=tolerance)
    for damping in (0.5, 30.0):
        found = backend.to_host(matrix.factor(damping)(backend.to_device(v)))
        expected = np.linalg.solve(whole @ whole.T + damping * np.eye(7, dtype=dtype), v)
        np.testing.assert_allclose(found, expected, atol=tolerance, strict=True)
    row = linalg.product(backend.to_device(whole), backend.to_device(v), transposed=True)
    square = backend.to_host(linalg.product(backend.to_device(whole), row))
    np.testing.assert_allclose(square, whole @ whole.T @ v, atol=100 * tolerance)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("kind", [linalg.Gram, linalg.Triangle])
def test_solves_match_a_dense_solve(cuda, kind, dtype):
    check_solves(cuda, kind, dtype)
    check_solves(backends.select("numpy"), kind, dtype)


def test_a_failed_cholesky_is_noticed_and_qr_resolves_what_it_cannot(cuda):
    block = np.array([[1.0, 0.0], [1.0, 1e-10]])
    assert linalg.Gram([cuda.to_device(block)], 2, block.dtype).factor(1e-30) is None
    solve = linalg.Triangle([cuda.to_device(block)], 2, block.dtype).factor(1e-30)
    found = solve(cuda.to_device(np.array([0.0, 1e-20]))).get()
    np.testing.assert_allclose(found, [-1, 1], rtol=1e-4)
