"""Steady flow in the unit square under a moving lid, by a Legendre-Galerkin method.

The stream function (u = ψ_y, v = -ψ_x) is a lift, which carries the lid's velocity and the
singularities of the two upper corners, plus polynomials that vanish with their slope on the walls.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial, legendre


class Corner(NamedTuple):
    """Stokes flow in the upper left corner, at a distance x from the wall and a depth d = 1 - y."""

    psi: np.ndarray
    psi_x: np.ndarray
    psi_d: np.ndarray
    laplacian: np.ndarray


Lid = Callable[[np.ndarray, np.ndarray], Corner]

# Falls from 1 to 0, flat at both ends, and fade(s) + fade(1 - s) = 1.
_FADE = Polynomial([1, 0, 0, 0, -35, 84, -70, 20])
_NEAR = 1e-30  # stands in for a depth of zero, since a corner flow has no value in the corner


class Flow:
    """The flow under a symmetric `lid`, reached through `stages` of (viscosity, modes a side)."""

    def __init__(self, lid: Lid, stages: Sequence[tuple[float, int]]) -> None:
        self.lid = lid
        self.coefficients = np.zeros((0, 0))
        for viscosity, modes in stages:
            start = np.pad(self.coefficients, (0, modes - len(self.coefficients)))
            self.coefficients = _Galerkin(lid, viscosity, modes).solve(start)

    def u(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.derivatives(x, y)[1]

    def v(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -self.derivatives(x, y)[0]

    def derivatives(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """ψ_x, ψ_y and Δψ at scattered points."""
        modes = len(self.coefficients)
        along_x, along_y = _basis(x, modes) @ self.coefficients, _basis(y, modes)
        return _lift(self.lid, x, y) + _gather(lambda i, j: np.sum(along_x[i] * along_y[j], axis=1))


class _Galerkin:
    """The equations ∫ Δψ (ν Δφ + ψ_y φ_x - ψ_x φ_y) = 0, one for each basis function φ."""

    def __init__(self, lid: Lid, viscosity: float, modes: int) -> None:
        s, weights = gauss(3 * modes // 2 + 8)
        self.viscosity = viscosity
        self.trial = _basis(s, modes)
        self.test = self.trial * weights[:, None]
        self.lift = _lift(lid, s[:, None], s)

    def solve(self, coefficients: np.ndarray) -> np.ndarray:
        """Newton's method, which keeps a factorised Jacobian for as long as steps shrink fast."""
        from scipy.linalg import lu_factor, lu_solve

        factors, previous = None, np.inf
        for _ in range(100):
            fields = self._fields(coefficients)
            factors = factors or lu_factor(self._jacobian(*fields), overwrite_a=True)
            step = lu_solve(factors, self._residual(*fields).ravel()).reshape(coefficients.shape)
            coefficients = coefficients - step
            size = abs(self.trial[0] @ step @ self.trial[0].T).max()
            if size < 1e-11:
                return coefficients
            if size > previous / 2:
                factors = None
            previous = size
        raise ArithmeticError("Newton's method did not converge: take more stages")

    def _fields(self, coefficients: np.ndarray) -> np.ndarray:
        """ψ_x, ψ_y and Δψ at the nodes."""
        return self.lift + _gather(lambda i, j: self.trial[i] @ coefficients @ self.trial[j].T)

    def _residual(self, psi_x: np.ndarray, psi_y: np.ndarray, laplacian: np.ndarray) -> np.ndarray:
        factors = self._test_factors(psi_x, psi_y)
        return np.sum([self.test[i].T @ (laplacian * f) @ self.test[j] for i, j, f in factors], 0)

    def _jacobian(self, psi_x: np.ndarray, psi_y: np.ndarray, laplacian: np.ndarray) -> np.ndarray:
        # A term is (orders of the test function in x and y, of the trial function, factor).
        terms = [(1, 0, 0, 1, laplacian), (0, 1, 1, 0, -laplacian)]
        for i, j, factor in self._test_factors(psi_x, psi_y):
            terms += [(i, j, 2, 0, factor), (i, j, 0, 2, factor)]
        _, nodes, modes = self.trial.shape
        pairs = np.einsum("iqm,kqn->ikqmn", self.test, self.trial).reshape(3, 3, nodes, -1)
        along_x = np.vstack([pairs[i, k] for i, _, k, _, _ in terms])
        along_y = np.vstack([factor @ pairs[j, n] for _, j, _, n, factor in terms])
        return (along_x.T @ along_y).reshape((modes,) * 4).swapaxes(1, 2).reshape(modes**2, -1)

    def _test_factors(
        self, psi_x: np.ndarray, psi_y: np.ndarray
    ) -> list[tuple[int, int, np.ndarray]]:
        """The bracket of the equations, as (order of φ in x, order in y, factor)."""
        viscosity = np.full_like(psi_x, self.viscosity)
        return [(2, 0, viscosity), (0, 2, viscosity), (1, 0, psi_y), (0, 1, -psi_x)]


def _gather(derivative: Callable[[int, int], np.ndarray]) -> np.ndarray:
    """ψ_x, ψ_y and Δψ, from a function that gives the derivative of any orders in x and y."""
    return np.array([derivative(1, 0), derivative(0, 1), derivative(2, 0) + derivative(0, 2)])


def corners(lid: Lid, x: np.ndarray, y: np.ndarray) -> tuple[Corner, Corner]:
    """The flows of the left corner and, in mirrored coordinates, of the right."""
    depth = np.maximum(1 - y, _NEAR)
    return lid(x, depth), lid(1 - x, depth)


def _lift(lid: Lid, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """ψ_x, ψ_y and Δψ of the two corner flows, each faded out towards its far walls."""
    g, g1, g2 = (_FADE.deriv(n)(1 - y) for n in range(3))
    parts = []
    for sign, distance, c in zip((1, -1), (x, 1 - x), corners(lid, x, y), strict=True):
        f, f1, f2 = (_FADE.deriv(n)(distance) for n in range(3))
        laplacian = f * g * c.laplacian + (f2 * g + f * g2) * c.psi
        laplacian += 2 * (f1 * g * c.psi_x + f * g1 * c.psi_d)
        parts.append(
            [sign * g * (f * c.psi_x + f1 * c.psi), -f * (g * c.psi_d + g1 * c.psi), laplacian]
        )
    return np.sum(parts, axis=0)


def gauss(nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    s, weights = legendre.leggauss(nodes)
    return (s + 1) / 2, weights / 2


def _basis(s: np.ndarray, modes: int) -> np.ndarray:
    """Values, slopes and curvatures [order, point, mode] of polynomials clamped at 0 and 1."""
    # Integrated twice from 0, a polynomial that is orthogonal to 1 and s is clamped at 1 too.
    series = legendre.legint(np.eye(modes + 2)[:, 2:], 2, lbnd=-1, scl=0.5)
    table = legendre.legvander(2 * s - 1, modes + 3)
    return np.array([table[:, : modes + 4 - n] @ legendre.legder(series, n, 2) for n in range(3)])
