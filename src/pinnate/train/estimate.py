"""An estimate of the error that never sees a reference.

The error e of u solves the linearised equations with the residual of u as their source. These are
solved by least squares, on fresh points and in a richer basis than the one that u was fitted in:
the tangent space of a wider network. The same factorisation shows whether the terms determine the
fields at all, and gives the standard errors of the unknowns.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .. import graph as g
from ..ad.derive import pull_back, push_forward
from ..backends import linalg
from ..backends.base import Array
from ..expr import coordinate_node
from ..pde.lower.ansatz import supplemented, widened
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


@dataclass(frozen=True)
class Estimate:
    """By field: the root mean square `error` and `norm`, and the `play` that the terms leave it.

    `corrected` is the trial less its estimated error, frozen. `stderr` is by unknown, and is inf
    where the terms do not determine it.
    """

    error: Mapping[str, float]
    norm: Mapping[str, float]
    play: Mapping[str, float]
    stderr: Mapping[str, float]
    corrected: Trial

    def relative(self, name: str) -> float:
        """The error over the norm; over the expected size if the field cannot be told from zero."""
        return self.error[name] / self.reference(name)

    def is_zero(self, name: str) -> bool:
        return self.norm[name] < min(30 * self.error[name], 1e-4 * self.corrected.fields[name].size)

    def reference(self, name: str) -> float:
        is_zero = self.is_zero(name) or not self.norm[name]
        return self.corrected.fields[name].size if is_zero else self.norm[name]

    @property
    def worst(self) -> float:
        return max(map(self.relative, self.error), default=0.0)


def estimate_work(weights: int) -> float:
    """Roughly the operations that `estimate` takes for a trial of this many weights."""
    size = max(weights * _WIDER**2, _LEAST_WEIGHTS) if weights <= _MOST_WEIGHTS else _LEAST_WEIGHTS
    return 9 * size**3 + 4000 * size**2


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
    fields = {}
    for name, field in trial.fields.items():
        changes = push_forward(trial.read(field.parts), seeds)
        parts = tuple(change or g.constant(0.0) for change in changes)
        fields[name] = field._replace(parts=parts, inner=parts)
    return replace(trial, fields=fields).frozen()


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


def estimate(
    task: Task, trial: Trial, trained_on: System, rng: np.random.Generator, hurry: bool = False
) -> Estimate:
    """Estimate the error of `trial`. In a `hurry`, a large network is corrected by a small one."""
    machine = replace(trained_on.machine, dtype=np.dtype(float))
    weights, trust = trained_on.weights, trained_on.trust
    task = replace(task, residuals=tuple(replace(r, points=None) for r in task.residuals))
    rich = _enriched(trial, task, rng, 2 * _LEAST_WEIGHTS if hurry else _MOST_WEIGHTS)
    basis = _whispering(rich, rng)
    count = default_points(task, len(rich.theta), limited=False)
    system = System(task, rich, machine, rng, count, weights, trust)
    theta, near = machine.put(rich.theta), machine.put(basis.theta)
    points = held_out(task, 2048)
    norm = {name: rms(field_values(trial, name, own)) for name, own in points.items()}

    with np.errstate(all="ignore"):
        system.redraw(theta, rng)
        source = system.joined([part.linearize(theta) for part in system.parts])[1]
        is_hard = system.is_equation()
        loss = _norm(source[is_hard]) ** 2 if not system.energies else 1e-14 * trust**2
        if not math.isfinite(_norm(source)):
            unknown = dict.fromkeys(norm, math.inf)
            nothing = dict.fromkeys(task.unknowns, math.nan)
            return Estimate(unknown, norm, dict.fromkeys(norm, 0.0), nothing, trial.frozen())
        matrix = linalg.Triangle(system.jacobian(near), len(near), near.dtype)
        dampings = [max(min(loss, 1e-8) * share, 1e-28 * matrix.largest) for share in _DAMPINGS]
        solvers = [matrix.factor(damping) for damping in dampings]
        gradient = system.pull(near, source)
        steps = [-solve(gradient) for solve in solvers]
        loosest = solvers[-1](machine.put(_field_gradient(basis, points, rng)))
        stderr = _standard_errors(system, basis, near, solvers[-1], dampings[-1], source)

        # Other points choose the damping, so that an overfitted correction is not believed.
        system.redraw(theta, rng)
        source = system.joined([part.linearize(theta) for part in system.parts])[1]
        is_hard = system.is_equation()
        *changes, slack = _times(system, near, [*steps, loosest])
        best = int(_norm(source + changes[1]) < 0.8 * _norm(source + changes[0]) or bool(system.energies))
        before, after = _norm(source[is_hard]), _norm((source + changes[best])[is_hard])

    correction = _tangent(basis, machine.get(steps[best]))
    motion = _tangent(basis, machine.get(loosest) / (_norm(slack) or 1e-300))
    # What the correction leaves of the residual is taken to do as much harm as what it removes.
    explained = max(1 - after / before, 0.3) if before else 1.0
    error, play = {}, {}
    for name, own in points.items():
        error[name] = rms(field_values(correction, name, own)) / explained
        error[name] = max(error[name], 1e-16 * norm[name])
        gain = rms(field_values(motion, name, own))
        play[name] = (
            gain * max(before, 1e-16) if gain * trust > _LOOSE * trial.fields[name].size else 0.0
        )
    return Estimate(error, norm, play, stderr, _sum(trial.frozen(), correction))


def _sum(a: Trial, b: Trial) -> Trial:
    fields = {
        name: f._replace(parts=tuple(map(g.add, f.parts, b.fields[name].parts)))
        for name, f in a.fields.items()
    }
    return replace(a, fields=fields)


def _standard_errors(
    system: System, trial: Trial, theta: Array, solve: linalg.Solver, damping: float, source: Array
) -> dict[str, float]:
    """How far the noise of the data moves each unknown, to first order."""
    if not trial.unknowns:
        return {}
    machine, responses, loose = system.machine, [], []
    for node in trial.unknowns.values():
        slopes = pull_back([node], [g.constant(1.0)], list(trial.weights))
        graphs = [slope or g.zeros_like(w) for slope, w in zip(slopes, trial.weights, strict=True)]
        slope = np.concatenate([np.ravel(x) for x in g.evaluate(graphs, trial.weights)])
        response = solve(machine.put(slope))
        responses.append(response)
        # Where the terms leave a direction free, only the damping holds it.
        loose.append(
            damping * float(response @ response) > 0.9 * float(response @ machine.put(slope))
        )
    noise = system.noise(source, len(trial.unknowns))
    errors = {}
    for name, change, is_loose in zip(
        trial.unknowns, _times(system, theta, responses), loose, strict=True
    ):
        errors[name] = (
            math.inf if is_loose else math.nan if noise is None else _norm(change * noise)
        )
    return errors
