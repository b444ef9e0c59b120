"""How far a marched solution is from the terms as they were written, at new points.

A row r counts as r / √(r² + m²), where m is how far the fields' own sizes would move it.
"""

import math
from collections.abc import Mapping

import numpy as np

from .. import graph as g
from ..ad.derive import Derivation
from ..ansatz import Ansatz
from ..ansatz.values import compiled
from ..expr import evaluate_nodes
from ..graph import Node
from ..loss.term import Misfit
from ..pde import Residual, Task
from ..pde.symbols import readings
from ..pde.task import draw_inputs, place

#: An integral takes many nodes at each point, so such a term gets fewer points.
_POINTS, _POINTS_WITH_INTEGRALS = 1024, 128


def _typical(task: Task, sizes: Mapping[str, float], slot: Node) -> float:
    """The size of a reading, if the field varies over the lengths of the domain."""
    if slot.op != "field":
        return 0.0
    field, _, orders = slot.attr
    lengths = {axis.name: axis.high - axis.low for axis in task.domain.axes}
    return sizes[field.name] / math.prod(
        lengths[x] ** n for x, n in zip(field.names, orders, strict=True)
    )


@np.errstate(all="ignore")
def misfit_of(
    task: Task, term: Residual, ansatz: Ansatz, sizes: Mapping[str, float], rng: np.random.Generator
) -> Misfit:
    """`sizes` are those of the fields."""
    outer = g.walk(term.rows, lambda n: () if n.op in ("integral", "field") else n.args)
    slots = {n: g.variable() for n in outer if n.op in ("integral", "field") and readings([n])}
    has_integrals = any(n.op == "integral" for n in slots)
    inputs, count = draw_inputs(term, _POINTS_WITH_INTEGRALS if has_integrals else _POINTS, rng)
    read = compiled(ansatz, list(slots)).bind(inputs, count, level=1).values(ansatz.theta)
    known = {**inputs, **dict(zip(slots.values(), read, strict=True))}
    squares, losses = np.zeros((2, count))
    for row in g.substitute(term.rows, slots):
        slopes = [Derivation({x: g.constant(1.0)})(row) or g.constant(0.0) for x in slots.values()]
        residual, *found = evaluate_nodes([row, *slopes], known)
        reach = np.zeros(count)
        for slot, values, slope in zip(slots, read, found, strict=True):
            typical = max(np.abs(values).mean(), _typical(task, sizes, slot))
            reach += np.abs(np.nan_to_num(slope)) * (np.abs(values) + typical)
        squares += residual**2
        losses += (residual / (np.hypot(residual, reach) + 1e-300)) ** 2
    balanced = math.sqrt(losses.mean()) if np.isfinite(losses).all() else math.inf
    return Misfit(
        math.sqrt(squares.mean()), balanced, place(inputs, int(losses.argmax()), " near ")
    )
