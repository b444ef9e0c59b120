"""Terms that share their points, as weighted residuals of the parameters."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...backends.base import Array, Backend
from ...errors import TrainingError
from ...expr import Axis, coordinate_node
from ..residuals import Residual
from .pointwise import Batch, Inputs, PointFunction
from .task import NOISE, draw_inputs, nudged
from .trial import Trial

#: A block of the Jacobian holds about this many numbers, and at least `_LEAST_COLUMNS` residuals.
_BLOCK_ENTRIES = 1 << 21
_LEAST_COLUMNS = 64
#: Points that follow the residual are picked from this many times the training points.
_CANDIDATES = 4
_MOST_CANDIDATES = 200_000
#: The share of them that a redraw replaces.
_TURNOVER = 0.25


def jacobian_blocks(batch: Batch, theta: Array, seeds: Array) -> Iterator[Array]:
    """The rows for `seeds`, as blocks of shape (parameters, some points) in one reused buffer."""
    size = len(theta)
    most = max(_LEAST_COLUMNS, _BLOCK_ENTRIES // size, size // 2 if size < 8192 else 0)
    step = -(-batch.count // -(-batch.count // most))
    buffer = batch.xp.empty(size * step, theta.dtype)
    for start in range(0, batch.count, step):
        own = batch.xp.ascontiguousarray(seeds[:, start : start + step])
        block = buffer[: size * own.shape[1]].reshape(size, -1)
        batch.rows(theta, own, start, block)
        yield block


class Block:
    """The rows of some terms at `count` points. The squares of its residuals sum to their loss."""

    def __init__(
        self, terms: Sequence[Residual], count: int, trial: Trial, backend: Backend, dtype: np.dtype
    ) -> None:
        self.terms, self.count = terms, count
        self.owners = [term for term in terms for _ in term.rows]
        rows = trial.realise([row for term in terms for row in term.rows])
        self.function = PointFunction(rows, trial.parameters, backend, dtype)
        region = terms[0].region
        self.is_fixed = region is None or not region.dimension
        self.weights = np.ones(len(rows))
        self.level = 0
        self.batch: Batch
        self._followers: Inputs = {}

    @property
    def size(self) -> int:
        return self.function.size * self.batch.count

    def sample(self, count: int, rng: np.random.Generator, level: int | None = None) -> Batch:
        """The unweighted rows at fresh points."""
        inputs, count = draw_inputs(self.terms[0], count, rng)
        return self.function.bind(inputs, count, self.level if level is None else level)

    def use(self, batch: Batch) -> None:
        self.batch = batch
        self.weigh(self.weights)

    def weigh(self, weights: np.ndarray) -> None:
        self.weights = weights
        self.batch.scale(weights / math.sqrt(self.batch.count))

    def sensitivities(
        self, theta: Array, rng: np.random.Generator, axes: tuple[Axis, ...]
    ) -> np.ndarray:
        """How strongly each row answers the parameters; 0 if only through rounding."""
        inputs, count = draw_inputs(self.terms[0], 96, rng)
        inputs = {x: v[:: 1 + count // 256] for x, v in inputs.items()}
        count = len(range(0, count, 1 + count // 256))
        batch = self.function.bind(inputs, count)
        norms = batch.row_norms(theta)
        self.require_finite(batch, batch.values(theta))
        if not np.isfinite(norms).all():
            raise self._not_finite(int(np.argmin(np.isfinite(norms))), "has a derivative that ", "")
        moved = self.function.bind(nudged(inputs, axes), count).row_norms(theta)
        return np.where(moved > NOISE * norms, 0.0, norms)

    def redraw(self, theta: Array, rng: np.random.Generator) -> np.ndarray:
        """Move to new points. Returns each row's loss at points that were not trained on.

        Half of the points are even. The others follow the residual, and only the oldest of them
        are replaced: a sharp feature that has just been fitted would otherwise lose its points.
        """
        if self.is_fixed:
            return self.losses(theta)
        pool = self.sample(max(self.count, min(_CANDIDATES * self.count, _MOST_CANDIDATES)), rng)
        pool.scale(self.weights)
        squares = self.function.backend.to_host(pool.values(theta)).astype(float) ** 2
        odds = np.nan_to_num(squares.sum(0), nan=0.0, posinf=0.0) + 1e-300
        half = self.count // 2
        new = math.ceil(half * _TURNOVER) if self._followers else half
        # Without replacement, with these odds: an exponential race.
        chosen = rng.permutation(np.argpartition(rng.exponential(size=len(odds)) / odds, new)[:new])
        self._followers = {
            x: np.concatenate([v[chosen], self._followers.get(x, [])])[:half]
            for x, v in pool.inputs.items()
        }
        even = draw_inputs(self.terms[0], self.count - half, rng)[0]
        inputs = {x: np.concatenate([v, self._followers[x]]) for x, v in even.items()}
        self.use(self.function.bind(inputs, self.count, self.level))
        return squares.mean(1)

    def losses(self, theta: Array) -> np.ndarray:
        return np.array([float(row @ row) for row in self.batch.values(theta)])

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """The loss and the residuals."""
        residuals = self.batch.values(theta).ravel()
        return float((residuals * residuals).sum()), residuals

    def loss_and_grad(self, theta: Array) -> tuple[float, Array]:
        residuals, half = self.batch.pullback(theta, None)
        return float((residuals * residuals).sum()), 2 * half

    def linearize(self, theta: Array) -> tuple[float, Array]:
        return self.evaluate(theta)

    def pull(self, theta: Array, residuals: Array) -> Array:
        """Jᵀ `residuals`."""
        return self.batch.pullback(theta, residuals.reshape(self.function.size, -1))[1]

    def jacobian(self, theta: Array) -> Iterator[Array]:
        xp = self.batch.xp
        for unit in xp.eye(self.function.size, dtype=theta.dtype):
            yield from jacobian_blocks(
                self.batch, theta, xp.repeat(unit[:, None], self.batch.count, 1)
            )

    def require_finite(self, batch: Batch, values: Array) -> None:
        if not bool(batch.xp.isfinite(values).all()):
            row, point = np.argwhere(~np.isfinite(self.function.backend.to_host(values)))[0]
            raise self._not_finite(row, "", place(batch.inputs, point, " at "))

    def _not_finite(self, row: int, subject: str, where: str) -> TrainingError:
        return TrainingError(
            f"The term {self.owners[row].name!r} {subject}is not finite{where}. Look for a division "
            "by zero, or for sqrt, log or a power of a negative number. If a field or an unknown "
            "must stay above zero, give it positive=True."
        )


def place(inputs: Inputs, point: int, prefix: str = "") -> str:
    """One of the points in words, as "x = 0.5, t = 1"."""
    names = [x.attr.name for x in inputs if getattr(x.attr, "role", "") == "coordinate"]
    text = ", ".join(f"{n} = {inputs[coordinate_node(n)][point]:.6g}" for n in names[:8])
    return prefix + text if text else ""
