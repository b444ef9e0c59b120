"""Terms that share their points, as weighted residuals of the parameters."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ...backends.base import Array
from ...errors import TrainingError
from ...expr import coordinate_node
from ..residuals import Residual
from .corners import Corner, crowded, tapered
from .machine import Machine
from .pointwise import Batch, Inputs, PointFunction
from .task import NOISE, Task, draw_inputs, nudged
from .trial import Trial

#: Points that follow the residual are picked from this many times the training points.
_CANDIDATES = 4
_MOST_CANDIDATES = 200_000
#: The share of them that a redraw replaces.
_TURNOVER = 0.25
#: With fewer points than this for each rank, every rank takes them all.
_LEAST_SHARE = 8
#: The most numbers in the Jacobian that measures a row's sensitivity.
_PROBE_ENTRIES = 1 << 21

NOT_FINITE_CURE = (
    "Look for a division by zero, or for sqrt, log or a power of a negative number. If a field or "
    "an unknown must stay above zero, give it positive=True."
)


class Block:
    """The rows of some terms at `count` points, of which `batch` holds this rank's share.

    Losses, gradients and residuals are for that share. Summed over the ranks, they are whole.
    """

    def __init__(
        self, terms: Sequence[Residual], count: int, trial: Trial, machine: Machine, task: Task
    ) -> None:
        self.terms, self.count, self._machine = terms, count, machine
        self.owners = [term for term in terms for _ in term.rows]
        corners = _corners(terms[0], trial, task)
        rows = trial.realise([tapered(row, corners) for term in terms for row in term.rows])
        region = terms[0].region
        self._corners = [c for c in corners if region is not None and region.contains(c.point)]
        self.function = PointFunction(rows, trial.parameters, machine.backend, machine.dtype)
        self.weights = np.ones(len(rows))
        self._is_interior = task.is_interior(terms[0])
        self._axes, self._level = task.domain.axes, task.quadrature_level
        #: The points that were picked for their large residuals, newest first.
        self.followers: Inputs = {}

    @property
    def size(self) -> int:
        return self.function.size * self.batch.count

    def _share(self, inputs: Inputs, count: int) -> tuple[Batch, int]:
        """This rank's part of the points, and how many ranks hold each point."""
        team = self._machine.team
        if count < _LEAST_SHARE * team.size:
            return self.function.bind(inputs, count, self._level), team.size
        low, high = (count * rank // team.size for rank in (team.rank, team.rank + 1))
        own = {x: v[low:high] for x, v in inputs.items()}
        return self.function.bind(own, high - low, self._level), 1

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Inputs, int]:
        """New points for its terms, and how many."""
        term = self.terms[0]
        inputs, count = draw_inputs(term, count, rng)
        if self._corners and term.region is not None:
            inputs = crowded(inputs, term.region, self._corners, rng)
        return inputs, count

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

    def _sizes(
        self,
        measure: Callable[[Batch, Array], Iterable[Array]],
        theta: Array,
        inputs: Inputs,
        count: int,
    ) -> np.ndarray:
        """The size of a `measure` of each row; 0 where it is only rounding.

        Rounding changes wholly with the last bits of the weights and of interior points, or is
        dwarfed by a small move off a boundary.
        """
        batch = self.function.bind(inputs, count)
        moved = self.function.bind(nudged(inputs, self._axes), count)
        jitter = 1 + 8 * float(np.finfo(theta.dtype).eps)
        beside = {x: v * jitter for x, v in inputs.items()} if self._is_interior else inputs
        near = self.function.bind(beside, count)
        sizes = []
        for own, twin, other in zip(
            measure(batch, theta), measure(near, theta * jitter), measure(moved, theta), strict=True
        ):
            size = batch.rms(own)
            is_noise = batch.rms(twin - own) > 0.3 * size or batch.rms(other) > NOISE * size
            sizes.append(0.0 if is_noise else size)
        return np.array(sizes)

    def magnitudes(self, theta: Array, inputs: Inputs, count: int) -> np.ndarray:
        """The root mean square of each row, unweighted; 0 if it is only rounding."""
        return self._sizes(Batch.values, theta, inputs, count)

    def sensitivities(self, theta: Array, rng: np.random.Generator, insist: bool) -> np.ndarray:
        """How strongly each row answers the parameters.

        A row may be flat just here, as an inequality that holds is. To `insist` is to look at more
        points and at other parameters, and at last to take the size of the row itself.
        """
        term, most = self.terms[0], max(4, _PROBE_ENTRIES // len(theta))
        inputs, count = draw_inputs(term, min(96, most), rng, most=min(256, most))
        self.require_finite(self.function.bind(inputs, count), theta)
        norms = self._sizes(Batch.jacobians, theta, inputs, count)
        if not np.isfinite(norms).all():
            name = self.owners[np.argmin(np.isfinite(norms))].name
            raise TrainingError(f"The term {name!r} has no finite derivative. {NOT_FINITE_CURE}")
        if insist and not norms.all():
            points = draw_inputs(term, min(2048, most), rng, most=most)
            direction = self._machine.put(rng.normal(size=len(theta)))
            for reach in (0, 1, -1, 10, -10, 1000, -1000):
                with np.errstate(all="ignore"):
                    found = self._sizes(Batch.jacobians, theta + reach * direction, *points)
                norms = np.where(norms > 0, norms, np.nan_to_num(found, posinf=0.0))
                if norms.all():
                    return norms
            norms = np.where(norms > 0, norms, np.nan_to_num(self.magnitudes(theta, *points)))
        return norms

    def redraw(self, theta: Array, rng: np.random.Generator) -> np.ndarray:
        """Move to new points. Returns each row's loss at points that were not trained on.

        Half of the points are even. The others follow the residual, and only the oldest of them
        are replaced: a sharp feature that has just been fitted would otherwise lose its points.
        """
        term, team = self.terms[0], self._machine.team
        if term.region is None or not term.region.dimension:
            return self.losses(theta)
        wanted = max(self.count, min(_CANDIDATES * self.count, _MOST_CANDIDATES))
        pool, count = self.draw(wanted, rng)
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
        even = self.draw(self.count - half, rng)[0]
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

    def sweeps(self) -> Iterator[tuple[Batch, Array]]:
        """The batches and seeds whose rows, in turn, are the Jacobian."""
        for seeds in self.batch.unit_seeds():
            yield self.batch, seeds

    def require_finite(self, batch: Batch, theta: Array) -> None:
        values = batch.values(theta)
        if not bool(batch.xp.isfinite(values).all()):
            row, point = np.argwhere(~np.isfinite(self._machine.get(values)))[0]
            name, where = self.owners[row].name, place(batch.inputs, point, " at ")
            raise TrainingError(f"The term {name!r} is not finite{where}. {NOT_FINITE_CURE}")


def _corners(term: Residual, trial: Trial, task: Task) -> list[Corner]:
    """The corners that shape the training of `term`: those that all the fields resolve."""
    corners = list(task.corners) if term.region is not None and term.region.dimension else []
    for function in trial.fields.values():
        corners = function.resolved(corners)
    return corners


def place(inputs: Inputs, point: int, prefix: str = "") -> str:
    """One of the points in words, as "x = 0.5, t = 1"."""
    names = [x.attr.name for x in inputs if getattr(x.attr, "role", "") == "coordinate"]
    text = ", ".join(f"{n} = {inputs[coordinate_node(n)][point]:.6g}" for n in names[:8])
    return prefix + text if text else ""
