"""The Jacobian of all the stages of a window without space: Σₖ slopesₖ ⊗ (D / h)ᵏ."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .radau import Step

#: From this many unknowns on, the matrix is held sparse.
_SPARSE = 500
#: A factorisation serves for as long as no entry has changed by this share.
_SAME = 1e-3
#: In operations of the same time, what an entry of a sparse factor costs.
_FILL_COST = 3e3


class Solver(NamedTuple):
    """`solve` takes rows to increments, and `push` takes jets to rows. All are by stage."""

    solve: Callable[[np.ndarray], np.ndarray]
    push: Callable[[np.ndarray], np.ndarray]


class Matrix:
    """Each slope is that of one of the `rows`, for a derivative of these `orders` of a part."""

    def __init__(
        self, rows: np.ndarray, orders: np.ndarray, parts: np.ndarray, height: int, width: int
    ) -> None:
        self._rows, self._orders, self._parts, self._shape = rows, orders, parts, (height, width)
        self._known: tuple[np.ndarray, Callable[[np.ndarray], np.ndarray] | None] = (
            np.zeros(0),
            None,
        )

    def factorised(self, step: Step, slopes: np.ndarray) -> tuple[Solver | None, float]:
        """None if it is not finite. Also returns the operations that it took."""
        if not np.isfinite(slopes).all():
            return None, 0.0
        rate = step.rule.derivative / step.length
        powers = np.array([np.linalg.matrix_power(rate, k) for k in range(len(step.state))])
        entries, cost = slopes.T[:, :, None] * powers[self._orders], 0.0
        old, solve = self._known
        if old.shape != entries.shape or (np.abs(entries - old) > _SAME * np.abs(old)).any():
            solve, cost = self._inverse(entries)
            self._known = entries, solve
        return solve and Solver(solve, partial(self._push, slopes)), cost

    def _push(self, slopes: np.ndarray, jets: np.ndarray) -> np.ndarray:
        rows = np.zeros((self._shape[0], len(slopes)))
        np.add.at(rows, self._rows, slopes.T * jets[self._orders, :, self._parts])
        return rows.T

    def _inverse(
        self, entries: np.ndarray
    ) -> tuple[Callable[[np.ndarray], np.ndarray] | None, float]:
        """Rows without slopes are left out: those are of terms that do not hold now."""
        stages, (height, width) = entries.shape[1], self._shape
        slope, i, j = np.nonzero(entries)
        values, columns = entries[slope, i, j], j * width + self._parts[slope]
        active, rows = np.unique(i * height + self._rows[slope], return_inverse=True)
        shape = len(active), stages * width
        if not np.isfinite(values).all() or not len(values):
            return None, 0.0
        by_column, by_row = np.zeros(shape[1]), np.zeros(shape[0])
        np.maximum.at(by_row, rows, np.abs(values))
        np.maximum.at(by_column, columns, np.abs(values) / by_row[rows])
        if shape[0] < shape[1] or not by_column.all():
            return None, 0.0
        inverse, cost = _factor(values / by_row[rows] / by_column[columns], rows, columns, shape)

        def solve(residuals: np.ndarray) -> np.ndarray:
            assert inverse is not None
            return (inverse(residuals.ravel()[active] / by_row) / by_column).reshape(stages, width)

        return inverse and solve, cost


def _factor(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> tuple[Callable[[np.ndarray], np.ndarray] | None, float]:
    from scipy import linalg, sparse

    if shape[0] == shape[1] >= _SPARSE:
        try:
            factor = sparse.linalg.splu(sparse.csc_array((values, (rows, columns)), shape))
        except RuntimeError:  # it is singular
            return None, 0.0
        return factor.solve, _FILL_COST * factor.nnz
    matrix = np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1]).reshape(shape)
    if shape[0] > shape[1]:
        return np.linalg.pinv(matrix).__matmul__, 20.0 * shape[0] ** 3
    with warnings.catch_warnings(action="ignore"):  # a singular one gives steps that are not finite
        factors = linalg.lu_factor(matrix, check_finite=False)
    return partial(linalg.lu_solve, factors, check_finite=False), 2.0 * shape[0] ** 3
