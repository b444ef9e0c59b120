"""Cut an initial-value problem into time windows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import graph as g
from ..ansatz import Ansatz
from ..errors import ProblemError
from ..expr import Axis, coordinate_node
from ..pde import Residual, Task, field_node
from ..pde.symbols import readings

#: Enough points to compare the errors of two halves of the time.
_POINTS = 1024


def obstacle(task: Task) -> str | None:
    """Why the task cannot be marched through time, or None if it can."""
    time = task.time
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


def planned(task: Task, count: int | None, ends: Sequence[float]) -> tuple[float, ...]:
    """The times that bound `count` windows, or those with these `ends`. Empty for one window."""
    if len(ends) < 2 and count in (None, 1):
        return ()
    if (fault := obstacle(task)) or (time := task.time) is None:
        raise ProblemError(f"Leave out windows=: this problem cannot be cut, because {fault}.")
    if len(ends) < 2:
        return tuple(np.linspace(time.low, time.high, (count or 1) + 1).tolist())
    if count not in (None, len(ends)):
        raise ProblemError(f"start= has {len(ends)} windows. Leave out windows={count}.")
    cuts = [end for end in ends if time.low + time.slack < end < time.high - time.slack]
    return time.low, *cuts, time.high


def window(task: Task, times: Sequence[float], previous: Ansatz | None) -> Task:
    """The task between two `times`, or whole, starting from where the frozen `previous` ends."""
    if not times or (time := task.time) is None:
        return task
    low, high = times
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


def _continuity(task: Task, time: Axis, at: float, previous: Ansatz) -> list[Residual]:
    """A field with n time derivatives in the equations carries over the n lower ones."""
    jets = readings(row for term in task.residuals for row in term.rows)
    terms = []
    for name, field in task.fields.items():
        i = field.names.index(time.name)
        order = max((j.attr.orders[i] for j in jets if j.attr.field.name == name), default=0)
        place = [coordinate_node(n) for n in field.names]
        own = [
            field_node(field, part, [k if n == time.name else 0 for n in field.names], place)
            for part in range(field.part_count)
            for k in range(order)
        ]
        if own:
            rows = tuple(map(g.sub, own, previous.read(own)))
            region = task.regions[name].at({time.name: at})
            terms.append(
                Residual(f"{name} between windows", "equation", rows, region, {}, False, 1.0, None)
            )
    return terms
