"""Terms that share their points, as weighted residuals of the parameters."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...backends.base import Array
from ...errors import TrainingError
from ...expr import Axis, coordinate_node
from ..residuals import Residual
from .machine import Machine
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
#: With fewer points than this for each rank, every rank takes them all.
_LEAST_SHARE = 8

NOT_FINITE_CURE = (
    "Look for a division by zero, or for sqrt, log or a power of a negative number. If a field or "
    "an unknown must stay above zero, give it positive=True."
)


def jacobian_blocks(batch: Batch, theta: Array, seeds: Array) -> Iterator[Array]:
    """The rows for `seeds`, as blocks of shape (parameters, some points) in one reused buffer."""
    size = len(theta)
    most = max(_LEAST_COLUMNS, _BLOCK_ENTRIES // size, size // 2 if size < 8192 else 0)
    step = math.ceil(batch.count / math.ceil(batch.count / most))
    buffer = batch.xp.empty(size * step, theta.dtype)
    for start in range(0, batch.count, step):
        own = batch.xp.ascontiguousarray(seeds[:, start : start + step])
        block = buffer[: size * own.shape[1]].reshape(size, -1)
        batch.rows(theta, own, start, block)
        yield block


class Block:
    """The rows of some terms at `count` points, of which `batch` holds this rank's share.

    Losses, gradients and residuals are for that share. Summed over the ranks, they are whole.
    """

    def __init__(
        self, terms: Sequence[Residual], count: int, trial: Trial, machine: Machine
    ) -> None:
        self.terms, self.count, self._machine = terms, count, machine
        self.owners = [term for term in terms for _ in term.rows]
        rows = trial.realise([row for term in terms for row in term.rows])
        self.function = PointFunction(rows, trial.parameters, machine.backend, machine.dtype)
        self.weights = np.ones(len(rows))
        #: The points that were picked for their large residuals, newest first.
        self.followers: Inputs = {}

    @property
    def size(self) -> int:
        return self.function.size * self.batch.count

    def _share(self, inputs: Inputs, count: int) -> tuple[Batch, int]:
        """This rank's part of the points, and how many ranks hold each point."""
        team = self._machine.team
        if count < _LEAST_SHARE * team.size:
            return self.function.bind(inputs, count), team.size
        low, high = (count * rank // team.size for rank in (team.rank, team.rank + 1))
        return self.function.bind({x: v[low:high] for x, v in inputs.items()}, high - low), 1

    def use(self, inputs: Inputs, count: int) -> None:
        self._inputs, self.count = inputs, count
        self.batch, self._copies = self._share(inputs, count)
        self.weigh(self.weights)

    def weigh(self, weights: np.ndarray) -> None:
        self.weights = weights
        self.batch.scale(weights / math.sqrt(self.count * self._copies))

    def state(self) -> dict[str, Any]:
        """The points, as a tree of arrays."""
        followers = [self.followers[x] for x in self._inputs if self.followers]
        return {"points": list(self._inputs.values()), "followers": followers}

    def restore(self, state: dict[str, Any]) -> None:
        self.followers = dict(zip(self._inputs, state["followers"], strict=False))
        self.use(dict(zip(self._inputs, state["points"], strict=True)), self.count)

    def sensitivities(
        self, theta: Array, rng: np.random.Generator, axes: tuple[Axis, ...]
    ) -> np.ndarray:
        """How strongly each row answers the parameters; 0 if only through rounding."""
        inputs, count = draw_inputs(self.terms[0], 96, rng, most=256)
        batch = self.function.bind(inputs, count)
        self.require_finite(batch, theta)
        norms = batch.row_norms(theta)
        if not np.isfinite(norms).all():
            name = self.owners[np.argmin(np.isfinite(norms))].name
            raise TrainingError(f"The term {name!r} has no finite derivative. {NOT_FINITE_CURE}")
        moved = self.function.bind(nudged(inputs, axes), count).row_norms(theta)
        return np.where(moved > NOISE * norms, 0.0, norms)

    def redraw(self, theta: Array, rng: np.random.Generator) -> np.ndarray:
        """Move to new points. Returns each row's loss at points that were not trained on.

        Half of the points are even. The others follow the residual, and only the oldest of them
        are replaced: a sharp feature that has just been fitted would otherwise lose its points.
        """
        term, team = self.terms[0], self._machine.team
        if term.region is None or not term.region.dimension:
            return self.losses(theta)
        wanted = max(self.count, min(_CANDIDATES * self.count, _MOST_CANDIDATES))
        pool, count = draw_inputs(term, wanted, rng)
        batch, copies = self._share(pool, count)
        batch.scale(self.weights)
        shares = team.gather(self._machine.get(batch.values(theta)))
        squares = np.concatenate(shares if copies == 1 else shares[:1], 1) ** 2
        odds = np.nan_to_num(squares.sum(0), nan=0.0, posinf=0.0) + 1e-300
        half = self.count // 2
        new = max(
            math.ceil(half * _TURNOVER), half - max(map(len, self.followers.values()), default=0)
        )
        # Without replacement, with these odds: an exponential race.
        chosen = np.sort(np.argpartition(rng.exponential(size=count) / odds, new)[:new])
        chosen = rng.permutation(chosen)
        self.followers = {
            x: np.concatenate([v[chosen], self.followers.get(x, [])])[:half]
            for x, v in pool.items()
        }
        even = draw_inputs(term, self.count - half, rng)[0]
        self.use({x: np.concatenate([v, self.followers[x]]) for x, v in even.items()}, self.count)
        return squares.mean(1) / team.size

    def losses(self, theta: Array) -> np.ndarray:
        return np.array([float(row @ row) for row in self.batch.values(theta)])

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """The loss and the residuals."""
        residuals = self.batch.values(theta).ravel()
        return float((residuals * residuals).sum()), residuals

    linearize = evaluate

    def loss_and_grad(self, theta: Array) -> tuple[float, Array]:
        residuals, half = self.batch.pullback(theta, None)
        return float((residuals * residuals).sum()), 2 * half

    def pull(self, theta: Array, residuals: Array) -> Array:
        """Jᵀ `residuals`."""
        return self.batch.pullback(theta, residuals.reshape(self.function.size, -1))[1]

    def jacobian(self, theta: Array) -> Iterator[Array]:
        xp, count = self.batch.xp, self.batch.count
        for unit in xp.eye(self.function.size, dtype=theta.dtype):
            yield from jacobian_blocks(self.batch, theta, xp.repeat(unit[:, None], count, 1))

    def require_finite(self, batch: Batch, theta: Array) -> None:
        values = batch.values(theta)
        if not bool(batch.xp.isfinite(values).all()):
            row, point = np.argwhere(~np.isfinite(self._machine.get(values)))[0]
            name, where = self.owners[row].name, place(batch.inputs, point, " at ")
            raise TrainingError(f"The term {name!r} is not finite{where}. {NOT_FINITE_CURE}")


def place(inputs: Inputs, point: int, prefix: str = "") -> str:
    """One of the points in words, as "x = 0.5, t = 1"."""
    names = [x.attr.name for x in inputs if getattr(x.attr, "role", "") == "coordinate"]
    text = ", ".join(f"{n} = {inputs[coordinate_node(n)][point]:.6g}" for n in names[:8])
    return prefix + text if text else ""
