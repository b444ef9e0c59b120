"""Damped linear least squares, for a Jacobian that arrives in blocks.

A block has a row for each parameter and a column for each residual. All the heavy calls go to
SciPy's BLAS, because NumPy brings a second one, whose idle threads would compete with it.
"""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from .base import Array

_PANEL = 64

#: Solves a damped system for a right-hand side.
Solver = Callable[[Array], Array]


class Symmetric(Protocol):
    """A positive semi-definite matrix A. `work` counts the floating-point operations so far."""

    largest: float
    work: float

    def factor(self, damping: float) -> Solver | None:
        """The solver for A + damping · I, or None if rounding has left that indefinite."""


def _routine(name: str, dtype: np.dtype) -> Any:
    from scipy.linalg import blas, lapack

    name = ("s" if dtype == np.float32 else "d") + name
    return getattr(blas, name, None) or getattr(lapack, name)


def _triangular_solver(upper: Array) -> Solver:
    trsv = _routine("trsv", upper.dtype)
    return lambda v: trsv(upper, trsv(upper, v, trans=1), overwrite_x=1)


class Gram:
    """The sum of B Bᵀ over the blocks. Rounding hides eigenvalues below eps · `largest`."""

    def __init__(self, blocks: Iterable[Array], size: int, dtype: np.dtype) -> None:
        self._matrix = np.zeros((size, size), dtype, order="F")
        self.work = 0.0
        syrk = _routine("syrk", dtype)
        for block in blocks:
            by_rows = block.flags.c_contiguous
            operand = block.T if by_rows else block
            syrk(1.0, operand, 1.0, self._matrix, trans=by_rows, overwrite_c=1)
            self.work += size * block.size
        self.largest = float(self._matrix.diagonal().max())

    def factor(self, damping: float) -> Solver | None:
        damped = self._matrix.copy("F")
        damped.flat[:: len(damped) + 1] += damping
        upper, failed = _routine("potrf", damped.dtype)(damped, clean=0, overwrite_a=1)
        self.work += len(damped) ** 3 / 2
        return None if failed else _triangular_solver(upper)


class Triangle:
    """The same sum as RᵀR, by QR. It costs three times as much, and resolves eps² · `largest`."""

    def __init__(self, blocks: Iterable[Array], size: int, dtype: np.dtype) -> None:
        self._upper = np.zeros((size, size), dtype, order="F")
        self._tpqrt, self._panel = _routine("tpqrt", dtype), min(_PANEL, size)
        self.work = 0.0
        for block in blocks:
            self._tpqrt(0, self._panel, self._upper, block.T, overwrite_a=1, overwrite_b=1)
            self.work += 3 * size * block.size
        self.largest = float(np.einsum("ij,ij->j", self._upper, self._upper).max())

    def factor(self, damping: float) -> Solver | None:
        size = len(self._upper)
        root = np.zeros_like(self._upper)
        root.flat[:: size + 1] = np.sqrt(damping)
        self.work += size**3
        return _triangular_solver(
            self._tpqrt(size, self._panel, self._upper, root, overwrite_b=1)[0]
        )


def product(matrix: Array, vector: Array, transposed: bool = False) -> Array:
    """`matrix @ vector`, or `matrix.T @ vector`, for a C-ordered matrix."""
    return _routine("gemv", matrix.dtype)(1.0, matrix.T, vector, trans=not transposed)
