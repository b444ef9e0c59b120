"""An estimate of the error that never sees a reference.

The error e of u solves the linearised equations with the residual of u as their source. These are
solved by least squares, on fresh points and in a richer basis than the one that u was fitted in:
the tangent space of a wider network. The same factorisation shows whether the terms determine the
fields at all, and gives the standard errors of the unknowns.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import graph as g
from ..ad.derive import pull_back, push_forward
from ..backends import linalg
from ..backends.base import Array
from ..expr import coordinate_node
from ..pde.lower.ansatz import supplemented, widened
from ..pde.lower.machine import Machine
from ..pde.lower.system import System, default_points
from ..pde.lower.task import Task
from ..pde.lower.trial import Trial
from .sampling import Points, compiled, field_values, held_out, rms

_WIDER = 1.15
#: A trial with more weights is held fixed, and corrected by a network of its own.
_MOST_WEIGHTS = 5000
_LEAST_WEIGHTS = 600
#: New units start silent, which hides their own weights from the Jacobian. This makes them audible.
_WHISPER = 1e-4
#: The dampings to choose from, as multiples of the loss.
_DAMPINGS = (1e-2, 1e-6)
#: A field that moves this many times more than the residual does is not held by the terms.
_LOOSE = 1e5
#: That matters once it can move by this share of itself.
_MOST_PLAY = 1e-2


class Accuracy(NamedTuple):
    """Root mean squares for one field or unknown.

    `size` is what it was expected to vary by, and `play` how far the terms let it move.
    """

    error: float
    norm: float
    size: float
    play: float

    @property
    def is_zero(self) -> bool:
        """Whether the field cannot be told from zero."""
        return self.norm <= min(30 * self.error + self.play, 1e-4 * self.size)

    @property
    def is_faint(self) -> bool:
        """Whether it is zero as far as can be told, and yet not to many digits."""
        return self.is_zero and self.norm > 1e-7 * self.size

    @property
    def _reference(self) -> float:
        return self.size if self.is_zero else self.norm

    @property
    def relative(self) -> float:
        relative = self.error / (self._reference or 1e-300)
        return relative if math.isfinite(relative) else math.inf

    @property
    def is_loose(self) -> bool:
        return self.play > _MOST_PLAY * self._reference

    @property
    def reported(self) -> float:
        """The relative error; for a field that is zero, the error itself."""
        if self.is_loose:
            return max(self.relative, min(self.play / self._reference, 1.0))
        return self.error if self.is_zero else self.relative


@dataclass(frozen=True)
class Estimate:
    """`change` is what the trial lacks by this estimate, frozen, and `corrected` is their sum.

    `unexplained` is the share of the residual that this leaves, to first order. `stderr` is by
    unknown, and is inf where the terms do not determine it.
    """

    accuracy: Mapping[str, Accuracy]
    stderr: Mapping[str, float]
    unexplained: float
    trial: Trial
    change: Trial

    @cached_property
    def corrected(self) -> Trial:
        return self.trial.frozen().plus(self.change)

    @property
    def worst(self) -> float:
        return max((own.relative for own in self.accuracy.values()), default=0.0)


def estimate_work(system: System, growth: float = 1.0) -> float:
    """Roughly the operations of `estimate`, once the system has `growth` times its weights."""
    weights = len(system.trial.theta)
    size = weights * growth * _WIDER**2 if weights <= _MOST_WEIGHTS else 0
    size = max(size, _LEAST_WEIGHTS)
    data = sum(b.count * b.function.size for b in system.blocks if b.terms[0].kind == "data")
    interior = max([1, *[b.batch.count for b in system.blocks if b.terms[0].kind != "data"]])
    kernels = 60 * system.cost * min(2.5 * size / interior, 10) * max(size / weights, 1)
    return system.team.agree(9 * size**3 + (3000 + 3 * data) * size**2 + kernels)


def _enriched(trial: Trial, task: Task, rng: np.random.Generator, most: int) -> Trial:
    if len(trial.theta) > most:
        own = {w: g.constant(v) for w, v in trial.weights.items() if w.shape}
        trial = trial.substituted(own)
    trial = supplemented(trial, task, rng)
    factor = max(_WIDER, min(math.sqrt(_LEAST_WEIGHTS / max(len(trial.theta), 1)), 2.0))
    return widened(trial, trial.perceptrons, factor, rng)


def _whispering(trial: Trial, rng: np.random.Generator) -> Trial:
    weights = dict(trial.weights)
    for network in trial.perceptrons:
        for matrix in network.weights[2::2]:
            noise = rng.normal(0, _WHISPER, matrix.shape)
            weights[matrix] = np.where(weights[matrix] == 0, noise, weights[matrix])
    return replace(trial, weights=weights)


def _tangent(trial: Trial, step: np.ndarray) -> Trial:
    """The first-order change of the fields for a change `step` of the weights, frozen."""
    seeds = {w: g.constant(v) for w, v in trial.at(step).weights.items()}

    def changes(nodes: Sequence[g.Node]) -> tuple[g.Node, ...]:
        return tuple(t or g.constant(0.0) for t in push_forward(trial.read(nodes), seeds))

    fields = {
        name: f._replace(parts=changes(f.parts), inner=changes(f.inner))
        for name, f in trial.fields.items()
    }
    unknowns = dict(zip(trial.unknowns, changes(list(trial.unknowns.values())), strict=True))
    return replace(trial, fields=fields, unknowns=unknowns).frozen()


def _times(system: System, theta: Array, steps: list[Array]) -> list[Array]:
    """J · step for each of `steps`."""
    blocks = [
        [linalg.product(block, s, transposed=True) for s in steps]
        for block in system.jacobian(theta)
    ]
    return [system.xp.concatenate(column) for column in zip(*blocks, strict=True)]


def _norm(vector: Array) -> float:
    return math.sqrt(float(vector @ vector))


def _field_gradient(trial: Trial, points: Mapping[str, Points], rng: np.random.Generator) -> Array:
    """The gradient of a random average of all the fields, each over its own size."""
    total = np.zeros(len(trial.theta))
    for name, field in trial.fields.items():
        function = compiled(trial, field.parts)
        inputs = {coordinate_node(n): x[::8] for n, x in points[name].items()}
        count = len(next(iter(inputs.values())))
        seeds = rng.normal(size=(function.size, count)) / field.size
        total += function.bind(inputs, count).pullback(trial.theta, seeds)[1]
    return total


def _equations_norm(system: System, residuals: Array) -> float:
    """The length of the equations' residuals. Those of noisy data are not meant to vanish."""
    spans = [span for part, span in system.spans() if part.terms[0].kind == "equation"]
    return math.hypot(*[_norm(residuals[span]) for span in spans]) if spans else _norm(residuals)


def estimate(
    task: Task, trial: Trial, trained_on: System, rng: np.random.Generator, hurry: bool = False
) -> Estimate:
    """Estimate the error of `trial`. In a `hurry`, a large network is corrected by a small one.

    Each rank does all of this alone, and all take the figures of rank 0.
    """
    machine = Machine(trained_on.machine.backend, np.dtype(float))
    residuals = tuple(replace(r, points=None) for r in task.residuals)
    task = replace(task, residuals=residuals, quadrature_level=1)
    rich = _enriched(trial, task, rng, 2 * _LEAST_WEIGHTS if hurry else _MOST_WEIGHTS)
    count = default_points(task, len(rich.theta), limited=False)
    system = System(task, rich, machine, rng, count, trained_on.weights, trained_on.trust)
    system.inherit_points(trained_on)
    with np.errstate(all="ignore"):
        found = _solve_for_error(system, trial, rng)
    figures = trained_on.team.agree((found.accuracy, found.stderr, found.unexplained))
    return Estimate(*figures, trial, found.change)


def _solve_for_error(system: System, trial: Trial, rng: np.random.Generator) -> Estimate:
    machine, points = system.machine, held_out(system.task, 2048)
    basis = _whispering(system.trial, rng)
    theta, near = machine.put(system.trial.theta), machine.put(basis.theta)

    def sizes(of: Trial) -> dict[str, float]:
        return {name: rms(field_values(of, name, own)) for name, own in points.items()}

    norms = sizes(trial)
    system.redraw(theta, rng)
    source = system.residuals(theta)[1]
    matrix = linalg.Triangle(system.jacobian(near), len(near), near.dtype)
    if not math.isfinite(_norm(source) + matrix.largest):
        lost = {n: Accuracy(math.inf, norms[n], f.size, 0.0) for n, f in trial.fields.items()}
        lost |= dict.fromkeys(trial.unknowns, Accuracy(math.inf, 1.0, 1.0, 0.0))
        nothing = _tangent(trial, 0 * trial.theta)
        return Estimate(lost, dict.fromkeys(trial.unknowns, math.nan), 1.0, trial, nothing)
    loss = 1e-14 * system.trust**2 if system.energies else _equations_norm(system, source) ** 2
    dampings = [max(min(loss, 1e-8) * share, 1e-28 * matrix.largest, 1e-300) for share in _DAMPINGS]
    firm, soft = (matrix.factor(damping) for damping in dampings)
    assert firm and soft
    gradient = system.pull(near, source)
    steps = [-firm(gradient), -soft(gradient)]
    loosest = soft(machine.put(_field_gradient(basis, points, rng)))
    slopes = {name: machine.put(_slope(basis, name)) for name in trial.unknowns}
    stderr = _standard_errors(system, near, slopes, soft, dampings[-1], source)

    # Other points choose the damping, so that an overfitted correction is not believed.
    system.redraw(theta, rng)
    source = system.residuals(theta)[1]
    *changes, slack = _times(system, near, [*steps, loosest])
    left = [_equations_norm(system, source + change) for change in changes]
    best = int(left[1] < 0.8 * left[0])
    before = _equations_norm(system, source)
    unexplained = left[best] / before if before and not system.energies else 0.0

    correction = _tangent(basis, machine.get(steps[best]))
    errors = sizes(correction)
    gains = sizes(_tangent(basis, machine.get(loosest) / (_norm(slack) or 1e-300)))
    accuracy = {}
    for name, field in trial.fields.items():
        # What the correction leaves of the residual is taken to do as much harm as the rest.
        error = max(errors[name] / max(1 - unexplained, 0.3), 1e-16 * norms[name])
        is_free = gains[name] * system.trust > _LOOSE * field.size
        play = gains[name] * max(before, 1e-10) if is_free else 0.0
        accuracy[name] = Accuracy(error, norms[name], field.size, play)
    for name, slope in slopes.items():
        # A move within the noise of the data is no error of training.
        move = abs(float(slope @ steps[best])) - (stderr[name] if stderr[name] > 0 else 0.0)
        accuracy[name] = Accuracy(max(move, 0.0), abs(trial.value(name)), _norm(slope), 0.0)
    return Estimate(accuracy, stderr, unexplained, trial, correction)


def _noise(system: System, residuals: Array) -> Array | None:
    """The standard deviation of each of `residuals` from noise in the data; None without data.

    Where data have no sigma, it is their scatter about the fit.
    """
    noise = np.zeros(system.size)
    data = [(part, span) for part, span in system.spans() if part.terms[0].kind == "data"]
    for part, span in data:
        rows = system.machine.get(residuals[span]).reshape(len(part.weights), -1)
        count = rows.shape[1]
        scatter = (rows**2).sum(1) / max(count - len(system.trial.unknowns), 1)
        variance = part.weights**2 / count if part.terms[0].has_sigma else scatter
        noise[span] = np.repeat(np.sqrt(variance), count)
    return system.machine.put(noise) if data else None


def _slope(trial: Trial, unknown: str) -> np.ndarray:
    """The gradient of an unknown for the weights."""
    slopes = pull_back([trial.unknowns[unknown]], [g.constant(1.0)], list(trial.weights))
    graphs = [slope or g.zeros_like(w) for slope, w in zip(slopes, trial.weights, strict=True)]
    return np.concatenate([np.ravel(x) for x in g.evaluate(graphs, trial.weights)])


def _standard_errors(
    system: System,
    theta: Array,
    slopes: Mapping[str, Array],
    solve: linalg.Solver,
    damping: float,
    residuals: Array,
) -> dict[str, float]:
    """How far the noise of the data moves each unknown, to first order."""
    if not slopes:
        return {}
    noise, errors = _noise(system, residuals), {}
    responses = [solve(slope) for slope in slopes.values()]
    changes = [] if noise is None else _times(system, theta, responses)
    for i, ((name, slope), response) in enumerate(zip(slopes.items(), responses, strict=True)):
        # Where the terms leave a direction free, only the damping holds it.
        if damping * float(response @ response) > 0.9 * float(response @ slope):
            errors[name] = math.inf
        elif noise is None:
            errors[name] = math.nan
        else:
            errors[name] = _norm(changes[i] * noise)
    return errors
