"""Cut an initial-value problem into time windows, and join their solutions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import graph as g
from ..errors import ProblemError
from ..expr import Axis, coordinate_node, names_read
from ..pde import Residual, field_node
from ..pde.lower.networks import features
from ..pde.lower.task import Task
from ..pde.lower.trial import Trial
from ..pde.symbols import readings
from .sampling import field_values, held_out, rms

#: How fast a continued network at first runs on, against its pace in the window before.
_PACE = 0.3


class Piece(NamedTuple):
    """The solution up to the time `end`; inf for the last piece.

    If `trial` was corrected, `uncorrected` is what training left.
    """

    end: float
    trial: Trial
    uncorrected: Trial | None = None

    @property
    def trained(self) -> Trial:
        """What further training starts from. A correction would only be in its way."""
        return self.uncorrected or self.trial


def time_axis(axes: Sequence[Axis]) -> Axis | None:
    return next((axis for axis in axes if axis.kind == "time"), None)


def obstacle(task: Task) -> str | None:
    """Why the task cannot be marched through time, or None if it can."""
    time = time_axis(task.domain.axes)
    if time is None:
        return "the domain has no Time"
    if task.unknowns:
        return "its unknowns must be found from all times at once"
    for name, field in task.fields.items():
        low, high = task.regions[name].bounds[time.name]
        if time.name not in field.names or high - low < time.high - time.low - time.slack:
            return f"the field {name} does not span all of the time"
    for term in task.residuals:
        if term.kind != "equation" or term.region is None:
            return f"the term {term.name!r} is not an equation at each time"
        if term.region.fixed.get(time.name, time.low) > time.low + time.slack:
            return f"the term {term.name!r} is a condition at a later time"
        for jet in readings(term.rows):
            if jet.args[jet.attr.field.names.index(time.name)] is not coordinate_node(time.name):
                return f"the term {term.name!r} reads {jet.attr.field.name} at other times"
    return None


def planned(task: Task, count: int | None, starts: Sequence[Piece]) -> list[float]:
    """The times that bound `count` windows, or those of `starts`. Empty for a single window."""
    if len(starts) < 2 and count in (None, 1):
        return []
    time = time_axis(task.domain.axes)
    if (fault := obstacle(task)) or time is None:
        raise ProblemError(f"Leave out windows=: this problem cannot be cut, because {fault}.")
    if len(starts) < 2:
        return np.linspace(time.low, time.high, (count or 1) + 1).tolist()
    if count not in (None, len(starts)):
        raise ProblemError(f"start= has {len(starts)} windows. Leave out windows={count}.")
    cuts = [p.end for p in starts if time.low + time.slack < p.end < time.high - time.slack]
    return [time.low, *cuts, time.high]


def window(task: Task, low: float, high: float, previous: Trial | None) -> Task:
    """The task from time `low` to `high`, starting from where the frozen `previous` ends."""
    time = time_axis(task.domain.axes)
    assert time is not None
    residuals = []
    for term in task.residuals:
        assert term.region is not None
        if time.name in term.region.fixed:
            residuals += [term] if previous is None else []
        elif not (region := term.region.between(time.name, low, high)).is_empty:
            residuals.append(replace(term, region=region))
    if previous is not None:
        residuals += _continuity(task, time, low, previous)
    regions = {name: r.between(time.name, low, high) for name, r in task.regions.items()}
    return replace(task, regions=regions, residuals=tuple(residuals))


def _continuity(task: Task, time: Axis, at: float, previous: Trial) -> list[Residual]:
    """A field with n time derivatives in the equations carries over the n lower ones."""
    jets = readings(row for term in task.residuals for row in term.rows)
    terms = []
    for name, field in task.fields.items():
        i = field.names.index(time.name)
        order = max((j.attr.orders[i] for j in jets if j.attr.field.name == name), default=0)
        place = [coordinate_node(n) for n in field.names]
        own = [
            field_node(field, part, [k * (n == time.name) for n in field.names], place)
            for part in range(1 + field.complex)
            for k in range(order)
        ]
        if own:
            rows = tuple(map(g.sub, own, previous.read(own)))
            region = task.regions[name].at({time.name: at})
            terms.append(
                Residual(f"{name} between windows", "equation", rows, region, {}, False, 1.0, None)
            )
    return terms


def error_fades(trial: Trial, corrected: Trial, task: Task) -> bool:
    """Whether the fields, in space, are further from `corrected` early than late.

    Such an error comes from a rough start, as where initial and boundary values clash. A shorter
    window only makes the feature thinner.
    """
    time = time_axis(task.domain.axes)
    if time is None or len(task.domain.axes) == 1:
        return False
    for name, points in held_out(task, 1024).items():
        error = field_values(trial, name, points) - field_values(corrected, name, points)
        is_early = points[time.name] < np.median(points[time.name])
        if not rms(error[:, ~is_early]) < rms(error[:, is_early]):
            return False
    return True


def continued(trial: Trial, task: Task) -> Trial | None:
    """Networks for the window `task` that start as `trial`, of the window before it, ends.

    A profile in space takes many steps and weights to learn, and this keeps both. Without space,
    or with a user's networks, there is None: new networks do as well.
    """
    time = time_axis(task.domain.axes)
    outputs = {node for network in trial.perceptrons if network.grows for node in network.outputs}
    is_plain = all(not outputs.isdisjoint(g.walk(f.inner)) for f in trial.fields.values())
    if time is None or len(task.domain.axes) == 1 or not is_plain:
        return None
    trial = trial.renamed()
    (new,) = features([a for a in task.axes_of(next(iter(task.fields))) if a.name == time.name])
    weights, perceptrons, replacements = dict(trial.weights), [], {}
    for network in trial.perceptrons:
        i = [names_read([x]) for x in network.inputs].index([time.name])
        replacements[network.inputs[i]] = new
        # The old input, which ended at 1, becomes 1 + _PACE · (new input + 1).
        matrix, bias = (weights[w].copy() for w in network.weights[:2])
        bias += (1 + _PACE) * matrix[i]
        matrix[i] *= _PACE
        weights |= zip(network.weights, (matrix, bias), strict=False)
        inputs, outs = (
            tuple(g.substitute(x, replacements)) for x in (network.inputs, network.outputs)
        )
        perceptrons.append(network._replace(inputs=inputs, outputs=outs))
    return replace(trial, weights=weights, perceptrons=tuple(perceptrons)).substituted(replacements)


def joined(pieces: Sequence[Piece], axes: Sequence[Axis]) -> Trial:
    """One trial that is each piece in its own window."""
    whole, time = pieces[-1].trial, time_axis(axes)
    for end, trial, _ in reversed(pieces[:-1]):
        assert time is not None
        is_early = g.apply("le", coordinate_node(time.name), end)
        fields = {}
        for name, late in whole.fields.items():
            pairs = zip(trial.fields[name].parts, late.parts, strict=True)
            parts = tuple(g.where(is_early, a, b) for a, b in pairs)
            fields[name] = late._replace(parts=parts, inner=parts)
        whole = Trial(fields, {}, {**trial.weights, **whole.weights})
    return whole
