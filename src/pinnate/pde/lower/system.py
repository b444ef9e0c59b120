"""A task on trial functions, as the loss that optimisers see."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...backends import linalg
from ...backends.base import Array
from ...errors import ProblemError
from ...optim.base import Corrector
from ..residuals import Residual
from .blocks import Block
from .energy import Energy
from .machine import Machine
from .pointwise import Batch
from .task import Task
from .trial import Trial

#: The automatic weight of each row of each term, by the term's name.
Weights = Mapping[str, np.ndarray]

MOST_POINT_VALUES = 200_000_000
MOST_MATRIX_BYTES = 4 << 30
#: A block of the Jacobian holds about this many numbers, and at least `_LEAST_COLUMNS` residuals.
_BLOCK_ENTRIES = 3 << 20
_LEAST_COLUMNS = 64
_ROWS_A_WEIGHT = 2.5
#: Past this many operations for JᵀJ, the default is fewer rows than weights, and JJᵀ.
_GRAM_WORK = 2.4e11


def default_points(task: Task, weights: int, limited: bool = True) -> int:
    """Interior points for a few residuals a weight; if `limited`, fewer where steps get slow."""
    rows = _ROWS_A_WEIGHT * weights
    if limited and rows * weights**2 > _GRAM_WORK:
        rows = max(1500, math.sqrt(_GRAM_WORK / weights / 4))
    at_a_point = sum(len(r.rows) for r in task.residuals if task.is_interior(r) and not r.points)
    return math.ceil(max(rows, 256) / max(at_a_point, 1) ** 0.75 / 16) * 16


def _count(term: Residual, task: Task, points: int) -> int:
    """A face gets twice as many points as the interior's spacing would give it."""
    if term.region is None:
        return 1
    if term.points or task.is_interior(term):
        return term.points or points
    share = term.region.dimension / len(task.domain.axes)
    parts = len(term.region.parts)
    return max(min(round(2 * parts * points**share), points // 2), min(4 * parts, points))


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
        self.task, self.trial, self.machine, self.trust = task, trial, machine, trust
        self.xp, self.team, self.work = machine.backend.xp, machine.team, 0.0
        #: The term that last turned NaN at a step that was tried.
        self.undefined: str | None = None
        points = points or default_points(task, len(trial.theta))
        together: dict[Any, list[Residual]] = {}
        for term in task.residuals:
            if term.kind != "minimize":
                key = term.name if term.region is None else (term.region, term.points)
                together.setdefault(key, []).append(term)
        self.blocks = [
            Block(t, _count(t[0], task, points), trial, machine, task) for t in together.values()
        ]
        self.energies = [Energy(t, trial, machine) for t in task.residuals if t.kind == "minimize"]
        self.parts: list[Block | Energy] = [*self.blocks, *self.energies]
        self._require_room()
        for part in self.parts:
            part.function.prepare("values", "rows", "pullback")
        for block in self.blocks:
            block.use(*block.draw(block.count, rng))
        for energy in self.energies:
            energy.refine(_ROWS_A_WEIGHT * len(trial.theta))
        self._weigh(weights or self._automatic_weights(rng, insist=True))
        if not any(own.any() for own in self.weights.values()):
            raise ProblemError(
                "Every term holds whatever the networks are, so there is nothing to solve. Add the "
                "equation that determines the fields."
            )

    def _require_room(self) -> None:
        values = sum(b.count * (len(b.function.inputs) + 2 * b.function.size) for b in self.blocks)
        if values > MOST_POINT_VALUES:
            raise ProblemError(
                f"{sum(b.count for b in self.blocks):,} points would hold {values:,} numbers, and "
                f"the limit is {MOST_POINT_VALUES:,}. Pass fewer points=: a few thousand, redrawn "
                "as training goes, are usually enough."
            )

    def _automatic_weights(self, rng: np.random.Generator, insist: bool) -> Weights:
        theta = self.machine.put(self.trial.theta)
        norms = {e.terms[0].name: np.array([e.sensitivity(theta)]) for e in self.energies}
        for block in self.blocks:
            own = block.sensitivities(theta, rng, insist)
            ends = np.cumsum([len(term.rows) for term in block.terms])[:-1]
            norms |= zip([term.name for term in block.terms], np.split(own, ends), strict=True)
        # Data with error bars keep their proportions, so that together they are one χ².
        counts = {b.terms[0].name: b.count for b in self.blocks if b.terms[0].has_sigma}
        if counts:
            whole = math.sqrt(sum(n * (norms[name] ** 2).sum() for name, n in counts.items()))
            norms |= {name: norms[name] * 0 + whole / math.sqrt(n) for name, n in counts.items()}
        weights = {name: np.divide(1, n, out=n * 0, where=n > 0) for name, n in norms.items()}
        return self.team.agree(weights)

    def _weigh(self, weights: Weights) -> None:
        self.weights = weights
        self._last: tuple[Array, tuple[float, Array]] | None = None
        for part in self.parts:
            trust = 1.0 if part.terms[0].kind == "equation" else self.trust
            part.weigh(
                trust * np.concatenate([weights[t.name] * t.weight**0.5 for t in part.terms])
            )

    def reweigh(self, rng: np.random.Generator) -> None:
        """Renew the automatic weights for the trained network, raising none of them.

        As a network learns fine detail, its derivatives answer the parameters more strongly than
        its values do, and a differential equation would come to drown its conditions.
        """
        if not self.energies:
            new = self._automatic_weights(rng, insist=False)
            old, now = (np.concatenate([w[name] for name in new]) for w in (self.weights, new))
            if (ratio := np.max(now[old > 0] / old[old > 0], initial=0.0)) > 0:
                self._weigh(
                    {n: np.where(w > 0, w / ratio, self.weights[n]) for n, w in new.items()}
                )

    def inherit_points(self, other: System) -> None:
        """At the next redraw, keep the points that follow the residual of `other`."""
        followers = {block.terms[0].name: block.followers for block in other.blocks}
        for block in self.blocks:
            block.followers = followers.get(block.terms[0].name, {})

    @property
    def size(self) -> int:
        """The number of residuals on this rank."""
        return sum(part.size for part in self.parts)

    @property
    def matrix_bytes(self) -> int:
        """The memory that a Gauss-Newton step needs."""
        weights, rows = len(self.trial.theta), self.size
        entries = rows * (weights + 2 * rows) if self.is_wide else 3 * weights**2
        return entries * self.machine.dtype.itemsize

    @property
    def is_wide(self) -> bool:
        """Whether J is held whole, and JJᵀ factored in place of JᵀJ."""
        return self.size < len(self.trial.theta) and self.team.size == 1

    @property
    def cost(self) -> float:
        """The work of evaluating the residuals once."""
        return sum(part.batch.cost for part in self.parts)

    def _by_term(self, losses: list[np.ndarray]) -> dict[str, float]:
        totals = dict.fromkeys([term.name for term in self.task.residuals], 0.0)
        owners = [term.name for part in self.parts for term in part.owners]
        for name, loss in zip(owners, self.team.add(np.concatenate(losses)).tolist(), strict=True):
            totals[name] += loss
        return totals

    def losses(self, theta: Array) -> dict[str, float]:
        """Each term's loss at the current points."""
        return self._by_term([part.losses(theta) for part in self.parts])

    def redraw(self, theta: Array, rng: np.random.Generator) -> dict[str, float]:
        """Move to new points. Returns each term's loss at points that were not trained on."""
        self._last = None
        self.work += 20 * self.cost
        return self._by_term([part.redraw(theta, rng) for part in self.parts])

    def require_finite(self, theta: Array) -> None:
        for block in self.blocks:
            block.require_finite(block.batch, theta)

    def loss_and_grad(self, theta: Array) -> tuple[float, Array]:
        self.work += 3 * self.cost
        if self._last is None or self._last[0] is not theta:
            losses, gradients = zip(*[p.loss_and_grad(theta) for p in self.parts], strict=True)
            gradient = self.team.add_vector(sum(gradients[1:], gradients[0]))
            self._last = theta, (self.team.add(sum(losses)), gradient)
        return self._last[1]

    def residuals(self, theta: Array, anew: bool = True) -> tuple[float, Array]:
        """The loss, and this rank's residuals. An energy's are expanded about `theta` if `anew`."""
        self.work += self.cost
        results = [p.linearize(theta) if anew else p.evaluate(theta) for p in self.parts]
        for block, (own, residuals) in zip(self.blocks, results, strict=False):
            if math.isnan(own):
                row = int(self.xp.isnan(residuals).argmax()) // block.batch.count
                self.undefined = block.owners[row].name
        loss = self.team.add(sum(loss for loss, _ in results))
        return loss, self.xp.concatenate([residuals for _, residuals in results])

    def _sweeps(self) -> Iterator[tuple[Batch, Array]]:
        for part in self.parts:
            for batch, seeds in part.sweeps():
                self.work += 3 * batch.cost + 40 * batch.count * len(self.trial.theta)
                yield batch, seeds

    def jacobian(self, theta: Array) -> Iterator[Array]:
        """Jᵀ, as blocks of its columns. Each is overwritten by the next."""
        size = len(theta)
        most = max(_LEAST_COLUMNS, _BLOCK_ENTRIES // size, size // 2 if size < 8192 else 0)
        buffer = self.xp.empty(size * min(most, self.size), theta.dtype)
        for batch, seeds in self._sweeps():
            step = math.ceil(batch.count / math.ceil(batch.count / most))
            for start in range(0, batch.count, step):
                own = self.xp.ascontiguousarray(seeds[:, start : start + step])
                block = buffer[: size * own.shape[1]].reshape(size, -1)
                batch.rows(theta, own, start, block)
                yield block

    def whole_jacobian(self, theta: Array) -> Array:
        """Jᵀ."""
        whole, start = self.xp.empty((len(theta), self.size), theta.dtype), 0
        for batch, seeds in self._sweeps():
            batch.rows(theta, seeds, 0, whole[:, start : (start := start + batch.count)])
        return whole

    def spans(self) -> Iterator[tuple[Block | Energy, slice]]:
        """Where each part's residuals lie among all of them."""
        start = 0
        for part in self.parts:
            yield part, slice(start, start := start + part.size)

    def pull(self, theta: Array, residuals: Array) -> Array:
        """Jᵀ `residuals`."""
        self.work += 3 * self.cost
        first, *rest = [part.pull(theta, residuals[span]) for part, span in self.spans()]
        return self.team.add_vector(sum(rest, first))

    def linearize(self, theta: Array, precise: bool) -> Linearization:
        return Linearization(self, theta, precise)


class Linearization:
    """A system near `theta`."""

    def __init__(self, system: System, theta: Array, precise: bool) -> None:
        self._system, self._theta = system, theta
        self.loss, self.residuals = system.residuals(theta)
        kind = linalg.Triangle if precise else linalg.Gram
        # Keeping a Jacobian that is one block spares each correction a sweep of the network.
        is_kept = system.is_wide or system.size * len(theta) <= _BLOCK_ENTRIES
        self._whole = whole = system.whole_jacobian(theta) if is_kept else None
        if whole is None:
            blocks: Iterable[Array] = system.jacobian(theta)
        else:
            block = whole.T if system.is_wide else whole
            blocks = [block.copy() if precise else block]  # QR overwrites it
        size = system.size if system.is_wide else len(theta)
        self._matrix = system.team.join(kind(blocks, size, theta.dtype))
        self.largest = self._matrix.largest
        system.work += self._matrix.work

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        return self._system.residuals(theta, anew=False)

    def _pull(self, residuals: Array) -> Array:
        if self._whole is None:
            return self._system.pull(self._theta, residuals)
        self._system.work += 16 * self._whole.size
        return self._system.team.add_vector(linalg.product(self._whole, residuals))

    def damped(self, damping: float) -> Corrector | None:
        system, whole, before = self._system, self._whole, self._matrix.work
        solve = self._matrix.factor(damping) if math.isfinite(self.largest) else None
        system.work += self._matrix.work - before
        if solve is None:
            return None

        def by_weights(residuals: Array, step: Array) -> tuple[Array, Array]:
            system.work += 12 * len(step) ** 2
            gradient = self._pull(residuals) + damping * step
            return gradient, -solve(gradient)

        def by_residuals(residuals: Array, step: Array) -> tuple[Array, Array]:
            system.work += 32 * len(residuals) * len(step)
            dual = solve(residuals - linalg.product(whole, step, transposed=True))
            gradient = self._pull(residuals) + damping * step
            return gradient, -linalg.product(whole, dual) - step

        return by_residuals if system.is_wide else by_weights
