"""A task on trial functions, as the loss that optimisers see."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...backends import linalg
from ...backends.base import Array, Backend
from ...errors import ProblemError
from ...optim.base import Corrector
from ..residuals import Residual
from .blocks import Block
from .energy import Energy
from .task import Task
from .trial import Trial

#: The automatic weight of each row of each term, by the term's name.
Weights = Mapping[str, np.ndarray]

MOST_POINT_VALUES = 200_000_000
MOST_MATRIX_BYTES = 4 << 30
_ROWS_A_WEIGHT = 2.5
#: With default points, JᵀJ or JJᵀ takes at most about this many operations.
_GRAM_WORK = 2.4e11


@dataclass(frozen=True)
class Machine:
    """Where and how precisely a system runs."""

    backend: Backend
    dtype: np.dtype

    def put(self, theta: np.ndarray) -> Array:
        return self.backend.to_device(np.array(theta, self.dtype))

    def get(self, theta: Array) -> np.ndarray:
        return np.array(self.backend.to_host(theta), float)


def default_points(task: Task, weights: int, limited: bool = True) -> int:
    """Interior points for a few residuals a weight; if `limited`, fewer where steps get slow."""
    rows = _ROWS_A_WEIGHT * weights
    if limited and rows * weights**2 > _GRAM_WORK:
        rows = max(1500, min(_GRAM_WORK / weights**2, weights), math.sqrt(_GRAM_WORK / weights / 3))
    at_a_point = sum(len(r.rows) for r in task.residuals if task.is_interior(r) and not r.points)
    return math.ceil(max(rows, 256) / max(at_a_point, 1) ** 0.75 / 16) * 16


def _count(term: Residual, task: Task, points: int) -> int:
    """A face gets twice as many points as the interior's spacing would give it."""
    if term.points or term.region is None or task.is_interior(term):
        return term.points or points
    share = term.region.dimension / len(task.domain.axes)
    parts = len(term.region.parts)
    return max(min(round(2 * parts * points**share), points // 2), min(4 * parts, points), 1)


class System:
    """The weighted loss at the current points. `work` counts the operations spent on it.

    Without `weights`, each row is divided by the size of its Jacobian, which frees the loss of
    units. `trust` multiplies the weights of data and energies, which equations must overrule.
    """

    def __init__(
        self,
        task: Task,
        trial: Trial,
        machine: Machine,
        rng: np.random.Generator,
        points: int | None = None,
        weights: Weights | None = None,
        trust: float = 1.0,
    ) -> None:
        self.task, self.trial, self.machine, self.work = task, trial, machine, 0.0
        self.xp, self.trust = machine.backend.xp, trust
        points = points or default_points(task, len(trial.theta))
        together: dict[Any, list[Residual]] = {}
        for term in task.residuals:
            if term.kind != "minimize":
                key = term.name if term.region is None else (term.region, term.points)
                together.setdefault(key, []).append(term)
        where = trial, machine.backend, machine.dtype
        self.blocks = [Block(ts, _count(ts[0], task, points), *where) for ts in together.values()]
        self.energies = [Energy(t, *where) for t in task.residuals if t.kind == "minimize"]
        self.parts: list[Block | Energy] = [*self.blocks, *self.energies]
        self._require_room()
        for part in self.parts:
            part.function.prepare("values", "rows", "pullback")
        for block in self.blocks:
            block.use(block.sample(block.count, rng))
        for energy in self.energies:
            energy.bind(0)
            while energy.size < _ROWS_A_WEIGHT * len(trial.theta) and energy.level < 3:
                energy.bind(energy.level + 1)
        self._weigh(self._automatic_weights(rng) if weights is None else weights)

    def _weigh(self, weights: Weights) -> None:
        self.weights = weights
        self._last: tuple[Array, tuple[float, Array]] | None = None
        for part in self.parts:
            trust = 1.0 if part.terms[0].kind == "equation" else self.trust
            part.weigh(
                np.concatenate([weights[t.name] * t.weight**0.5 * trust for t in part.terms])
            )

    def reweigh(self, rng: np.random.Generator) -> None:
        """Renew the automatic weights for the trained network, raising none of them.

        As a network learns fine detail, its derivatives answer the parameters more strongly than
        its values do, and a differential equation would come to drown its conditions.
        """
        if not self.energies:
            new = self._automatic_weights(rng)
            old, now = (np.concatenate([w[name] for name in new]) for w in (self.weights, new))
            if (ratio := np.max(now[old > 0] / old[old > 0], initial=0.0)) > 0:
                self._weigh({name: w / ratio * (self.weights[name] > 0) for name, w in new.items()})

    def _require_room(self) -> None:
        values = sum(b.count * (len(b.function.inputs) + 2 * b.function.size) for b in self.blocks)
        if values > MOST_POINT_VALUES:
            raise ProblemError(
                f"{sum(b.count for b in self.blocks):,} points would hold {values:,} numbers, and "
                f"the limit is {MOST_POINT_VALUES:,}. Pass fewer points=: a few thousand, redrawn "
                "as training goes, are usually enough."
            )

    def _automatic_weights(self, rng: np.random.Generator) -> Weights:
        theta = self.machine.put(self.trial.theta)
        norms = {e.terms[0].name: np.array([e.sensitivity(theta)]) for e in self.energies}
        for block in self.blocks:
            own = block.sensitivities(theta, rng, self.task.domain.axes)
            ends = np.cumsum([len(term.rows) for term in block.terms])[:-1]
            norms |= zip([term.name for term in block.terms], np.split(own, ends), strict=True)
        # Data with error bars keep their proportions, so that together they are one χ².
        counts = {b.terms[0].name: b.batch.count for b in self.blocks if b.terms[0].has_sigma}
        if counts:
            whole = math.sqrt(sum(n * (norms[name] ** 2).sum() for name, n in counts.items()))
            norms |= {name: norms[name] * 0 + whole / math.sqrt(n) for name, n in counts.items()}
        return {name: np.divide(1, n, out=n * 0, where=n > 0) for name, n in norms.items()}

    @property
    def size(self) -> int:
        """The number of residuals."""
        return sum(part.size for part in self.parts)

    @property
    def matrix_bytes(self) -> int:
        """The memory that a Gauss-Newton step needs."""
        weights, rows = len(self.trial.theta), self.size
        entries = 3 * weights**2 if rows >= weights else rows * (weights + 2 * rows)
        return entries * self.machine.dtype.itemsize

    @property
    def cost(self) -> float:
        """The work of evaluating the residuals once."""
        return sum(part.batch.cost for part in self.parts)

    def _by_term(self, losses: list[np.ndarray]) -> dict[str, float]:
        totals = dict.fromkeys([term.name for term in self.task.residuals], 0.0)
        for part, rows in zip(self.parts, losses, strict=True):
            for term, loss in zip(part.owners, rows.tolist(), strict=True):
                totals[term.name] += loss
        return totals

    def losses(self, theta: Array) -> dict[str, float]:
        """Each term's loss at the current points."""
        return self._by_term([part.losses(theta) for part in self.parts])

    def redraw(self, theta: Array, rng: np.random.Generator) -> dict[str, float]:
        """Move to new points. Returns each term's loss at points that were not trained on."""
        self._last = None
        self.work += 20 * self.cost
        return self._by_term([part.redraw(theta, rng) for part in self.parts])

    def is_equation(self) -> Array:
        """Which of the residuals belong to equations."""
        kinds = [np.full(part.size, part.terms[0].kind == "equation") for part in self.parts]
        return self.machine.backend.to_device(np.concatenate(kinds))

    def noise(self, residuals: Array, fitted: int) -> Array | None:
        """The standard deviation of each of `residuals` from noise in the data; None without data.

        Where data have no sigma, it is their scatter about a fit of `fitted` numbers.
        """
        noise, start, has_data = self.xp.zeros_like(residuals), 0, False
        for part in self.parts:
            term, count = part.terms[0], part.batch.count
            if term.kind == "data":
                has_data = True
                for row, weight in enumerate(part.weights):
                    own = slice(start + row * count, start + (row + 1) * count)
                    scatter = float(residuals[own] @ residuals[own]) / max(count - fitted, 1)
                    noise[own] = math.sqrt(weight**2 / count if term.has_sigma else scatter)
            start += part.size
        return noise if has_data else None

    def require_finite(self, theta: Array) -> None:
        for block in self.blocks:
            block.require_finite(block.batch, block.batch.values(theta))

    def loss_and_grad(self, theta: Array) -> tuple[float, Array]:
        if self._last is None or self._last[0] is not theta:
            self.work += 3 * self.cost
            losses, gradients = zip(*[p.loss_and_grad(theta) for p in self.parts], strict=True)
            self._last = theta, (sum(losses), sum(gradients[1:], gradients[0]))
        return self._last[1]

    def joined(self, results: list[tuple[float, Array]]) -> tuple[float, Array]:
        self.work += self.cost
        return sum(loss for loss, _ in results), self.xp.concatenate([r for _, r in results])

    def jacobian(self, theta: Array) -> Iterator[Array]:
        """Jᵀ, as blocks of its columns. Each is overwritten by the next."""
        for part in self.parts:
            self.work += 3 * part.batch.cost * part.function.size + 40 * part.size * len(theta)
            yield from part.jacobian(theta)

    def whole_jacobian(self, theta: Array) -> Array:
        """Jᵀ."""
        whole, start = self.xp.empty((len(theta), self.size), theta.dtype), 0
        for block in self.jacobian(theta):
            whole[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return whole

    def pull(self, theta: Array, residuals: Array) -> Array:
        """Jᵀ `residuals`."""
        self.work += 3 * self.cost
        total, start = self.xp.zeros_like(theta), 0
        for part in self.parts:
            total += part.pull(theta, residuals[start : start + part.size])
            start += part.size
        return total

    def linearize(self, theta: Array, precise: bool) -> Linearization:
        return Linearization(self, theta, precise)


class Linearization:
    """A system near `theta`. It factors JᵀJ, or JJᵀ if there are fewer residuals than weights."""

    def __init__(self, system: System, theta: Array, precise: bool) -> None:
        self._system, self._theta = system, theta
        self.loss, self.residuals = system.joined([part.linearize(theta) for part in system.parts])
        kind = linalg.Triangle if precise else linalg.Gram
        self._whole = system.whole_jacobian(theta) if system.size < len(theta) else None
        if self._whole is None:
            self._matrix: linalg.Symmetric = kind(system.jacobian(theta), len(theta), theta.dtype)
        else:
            self._matrix = kind([self._whole.T], system.size, theta.dtype)
        self.largest = self._matrix.largest
        system.work += self._matrix.work

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        return self._system.joined([part.evaluate(theta) for part in self._system.parts])

    def factor(self, damping: float) -> linalg.Solver | None:
        before = self._matrix.work
        solve = self._matrix.factor(damping) if math.isfinite(self.largest) else None
        self._system.work += self._matrix.work - before
        return solve

    def damped(self, damping: float) -> Corrector | None:
        solve, whole = self.factor(damping), self._whole
        if solve is None:
            return None

        def by_weights(residuals: Array, step: Array) -> tuple[Array, Array]:
            self._system.work += 12 * len(step) ** 2
            gradient = self._system.pull(self._theta, residuals) + damping * step
            return gradient, -solve(gradient)

        def by_residuals(residuals: Array, step: Array) -> tuple[Array, Array]:
            self._system.work += 36 * whole.size
            dual = solve(residuals - linalg.product(whole, step, transposed=True))
            gradient = linalg.product(whole, residuals) + damping * step
            return gradient, -linalg.product(whole, dual) - step

        return by_weights if whole is None else by_residuals
