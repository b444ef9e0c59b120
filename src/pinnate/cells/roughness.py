"""What the weights and the equations in a cell say of the features that it lacks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from . import basis
from .loss import CellLoss
from .pieces import Piece
from .sites import Local

#: Features are grouped in shells this many degrees thick, since symmetry may skip every other one.
_SHELL = 2


class Spectrum(NamedTuple):
    """`tail` is the size of a piece's roughest features, by part.

    From one degree to the next they shrink by the factor `decay`. `shares` has each axis's in them.
    """

    tail: np.ndarray
    decay: float
    shares: np.ndarray
    #: By feature, whether it is one of them.
    is_last: np.ndarray


def spectrum(piece: Piece, weights: np.ndarray, sizes: np.ndarray) -> Spectrum:
    """`weights` may have a first axis for several instants, over which it averages."""
    degree, squares = max((0, *piece.degrees)), piece.orthonormal(weights) ** 2
    squares = squares.mean(0) if squares.ndim == 3 else squares
    shells = np.maximum((degree + 0.5 - basis.reaches(piece.degrees)) // _SHELL, 0).astype(int)
    relative = (squares / sizes[: piece.parts, None] ** 2).sum(0)
    relative[0] = 0  # the mean says nothing of smoothness
    totals = np.bincount(shells, relative, 3) + 1e-300
    spans = np.arange(1, 3 if degree >= 3 * _SHELL else 2)
    rates = np.minimum(totals[0] / totals[spans], 1) ** (0.5 / _SHELL / spans)
    is_last = shells == 0
    powers = (basis.exponents(piece.degrees)[is_last] / np.maximum(piece.degrees, 1)) ** 2
    shares = relative[is_last] @ (powers / np.maximum(powers.sum(1, keepdims=True), 1e-300))
    tail, decay = np.sqrt(squares[:, is_last].sum(1)), rates.prod() ** (1 / len(rates))
    return Spectrum(
        tail, float(decay), shares / shares.sum() if shares.any() else shares + 1, is_last
    )


def rates(loss: CellLoss, found: Sequence[Local]) -> np.ndarray:
    """By cell and axis, of the solutions exp(λx) that the equations have there, the fastest rates.

    They are the decay from the low side, the decay from the high side, and the wave number.
    """
    space = loss.space
    fastest = np.zeros((len(space.cells), len(space.layout.axes), 3))
    for index in loss.interior:
        slopes = found[index].outputs[loss.sites[index].form.size :]
        polynomials: dict[tuple[int, int, int], dict[int, np.ndarray]] = {}
        for k, row, part, orders, pieces in loss.local_jets(index):
            mean = loss.mean_by_piece(index, pieces, slopes[k])
            for axis in np.flatnonzero(orders == orders.sum()).tolist():
                terms = polynomials.setdefault((row, part, axis), {})
                terms[int(orders[axis])] = terms.get(int(orders[axis]), 0.0) + mean
        for (_, _, axis), terms in polynomials.items():
            if (top := max(terms)) >= 2 and len(terms) > 1:
                with np.errstate(all="ignore"):
                    monic = np.array(
                        [terms.get(k, 0 * terms[top]) / terms[top] for k in range(top)]
                    )
                (own,) = np.nonzero(np.isfinite(monic).all(0))
                companions = np.tile(np.eye(top, k=-1), (len(own), 1, 1))
                companions[:, :, -1] = -monic[:, own].T
                roots = np.linalg.eigvals(companions)
                waves = np.where(abs(roots.imag) > abs(roots.real), abs(roots.imag), 0)
                found_rates = np.stack([-roots.real, roots.real, waves], 2).max(1, initial=0.0)
                np.maximum.at(fastest[:, axis], np.array(space.homes)[own], found_rates)
    return fastest
