"""The error that the cells leave, and each cell's part in it.

The fit leaves residuals r that no weights can remove. The part that weights did remove, at the cost
of an error, is taken to have been as large, with signs that are not known. The error J⁺r then has
the mean square Σᵢ zᵢ² rᵢ², where zᵢ is the effect of row i on a field or an unknown. A few solves
with random loads give z. To that comes what the roughest features say is missing in each cell.

A residual spreads far from its cause, and rough features do not. So those, times the same effects,
say where to refine.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..backends import linalg
from .fields import Fields
from .linearization import TreeLinearization
from .loss import CellLoss
from .roughness import rates, spectrum

#: Random loads for each part. The estimate of a mean square varies as 1 / √loads.
_LOADS = 4
#: However small a cell is, its error at its own points counts as at least this share of an L2
#: error. So a jump in the boundary values is closed in on, and a small hole gets its stress right.
_POINTWISE = 1e-4
#: Where the terms leave something free, the damping gives more than this share of its stiffness.
_DAMPED_SHARE = 0.5


class Marks(NamedTuple):
    """By cell, what refinement goes by. `errors` is the relative error that each causes.

    `decay` and `shares` are those of its roughest piece's `Spectrum`.
    """

    errors: np.ndarray
    decay: np.ndarray
    shares: np.ndarray
    rates: np.ndarray
    stiffness: np.ndarray


class Errors(NamedTuple):
    """By part and then by unknown's output: the error, and the most that a unit residual moves it.

    `is_damped` says that the damping holds it, and not the terms. `stderr` is by unknown's output.
    """

    sizes: np.ndarray
    gains: np.ndarray
    is_damped: np.ndarray
    stderr: np.ndarray
    marks: Marks


def _loads(loss: CellLoss, fields: Fields) -> np.ndarray:
    """Gradients of random averages of each part, and of each unknown's output.

    Their products with a change of the weights have its mean square as their sum of squares.
    """
    space, rng, unknowns = loss.space, np.random.default_rng(0), len(loss.equations.task.unknowns)
    loads = np.zeros((space.size, len(fields.norms) + unknowns, _LOADS))
    for k, piece in enumerate(space.pieces):
        noise = rng.choice([-1.0, 1.0], (piece.count, _LOADS)) * math.sqrt(
            fields.shares[k] / _LOADS
        )
        noise = noise if piece.root is None else piece.root.T @ noise
        for part, column in enumerate(range(*fields.firsts[piece.support : piece.support + 2])):
            first = space.starts[k] + part * piece.count
            loads[first : first + piece.count, column] = fields.gains[k, column] * noise
    for k in range(unknowns):
        loads[space.starts[-2] + k, len(fields.norms) + k, 0] = 1.0
    return loads


def _by_cell(loss: CellLoss, values: np.ndarray) -> np.ndarray:
    """The sums over each cell's rows. Rows that read several cells are shared among them."""
    homes, sums = [*loss.space.homes, -1], np.zeros((len(loss.space.cells), values.shape[1]))
    starts = [block.span.start for block in loss.blocks]
    for block, total in zip(loss.blocks, np.add.reduceat(values, starts), strict=True):
        cells = sorted({homes[group] for group in block.uses} - {-1}) or [block.home]
        sums[cells] += total / len(cells)
    return sums


def _noise(loss: CellLoss, residuals: np.ndarray, factors: Sequence[np.ndarray]) -> np.ndarray:
    """The variance of each row from measuring. Where data have no sigma, it is their scatter."""
    variances = np.zeros(loss.size)
    for k in loss.data:
        rows = residuals[loss.spans[k]].reshape(loss.sites[k].count, -1)
        scatter = (rows**2).sum(0) / max(len(rows) - len(loss.equations.task.unknowns), 1)
        has_sigma = loss.equations.rows[k].terms[0].has_sigma
        variances[loss.spans[k]] = np.broadcast_to(
            factors[k].T ** 2 if has_sigma else scatter, rows.shape
        ).ravel()
    return variances


def estimate(
    loss: CellLoss,
    model: TreeLinearization,
    solve: linalg.Solver,
    damping: float,
    theta: np.ndarray,
    residuals: np.ndarray,
    fields: Fields,
) -> Errors:
    space, parts, loads = loss.space, len(fields.norms), _loads(loss, fields)
    responses = solve(loads.reshape(space.size, -1))
    effects = (model.push(responses) ** 2).reshape(loss.size, -1, _LOADS).sum(2)
    responses = responses.reshape(loads.shape)
    works = np.abs((responses * loads).sum((0, 2)))
    gains = works / np.sqrt(np.maximum(effects.sum(0), 1e-300))
    damped = damping * ((responses / model.units[:, None, None]) ** 2).sum((0, 2))
    is_damped, unknowns = damped > _DAMPED_SHARE * works, len(works) - parts
    noise = _noise(loss, residuals, model.balance.factors)
    stderr = np.sqrt(noise @ effects[:, parts:]) if loss.data else np.full(unknowns, np.nan)
    stderr[is_damped[parts:]] = np.inf

    table = np.column_stack([np.ones(loss.size), residuals**2, effects])
    for k in loss.data:  # their misfit is noise, and no error of the cells
        table[loss.spans[k]] = 0
    sums = _by_cell(loss, table)
    effects = sums[:, 2:] / np.maximum(sums[:, :1], 1)
    squares = sums[:, 1] @ effects
    marks, missing = _marks(loss, model, theta, fields, effects[:, :parts])
    squares[:parts] += missing
    return Errors(np.sqrt(squares), gains, is_damped, stderr, marks)


def _marks(
    loss: CellLoss, model: TreeLinearization, theta: np.ndarray, fields: Fields, effects: np.ndarray
) -> tuple[Marks, np.ndarray]:
    """Also the mean square, by part, of what the features lack."""
    space, balance = loss.space, model.balance
    tails, own_errors, decay = np.zeros((3, len(space.cells)))
    shares, stiffness = np.zeros((2, len(space.cells), len(space.layout.axes)))
    missing = np.zeros(len(fields.norms))
    for k, (piece, home) in enumerate(zip(space.pieces, space.homes, strict=True)):
        sizes, parts = balance.sizes.outputs[k, : piece.parts], fields.parts(piece.support)
        own = spectrum(piece, space.weights(theta, k), sizes)
        lack = (fields.gains[k, parts] * own.tail * own.decay**2) ** 2
        missing[parts] += fields.shares[k] * lack
        if home >= 0:
            share = max(fields.shares[k], _POINTWISE**2)
            own_errors[home] += share * (lack / fields.references[parts] ** 2).sum()
            stiffness[home] = np.maximum(stiffness[home], balance.stiffness[k])
            if (tail := float(np.linalg.norm(balance.weights[k] * own.tail / sizes))) >= tails[
                home
            ]:
                tails[home], decay[home], shares[home] = tail, own.decay, own.shares
    errors = np.sqrt((effects / fields.references**2).sum(1) * tails**2 + own_errors)
    return Marks(errors, decay, shares, rates(loss, model.found), stiffness), missing
