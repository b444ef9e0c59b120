"""How far a marched solution is from the terms as they were written, at new points.

A row r counts as r / √(r² + m²), where m is how far the fields' own sizes would move it.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from .. import graph as g
from ..ad.derive import Derivation
from ..ansatz import Ansatz
from ..ansatz.values import compiled
from ..expr import evaluate_nodes
from ..geometry import Region
from ..graph import Node
from ..loss.term import Misfit
from ..pde import Residual, Task
from ..pde.symbols import readings
from ..pde.task import draw_inputs, place
from .readings import outermost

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


def misfits_of(
    task: Task, ansatz: Ansatz, sizes: Mapping[str, float], rng: np.random.Generator
) -> dict[str, Misfit]:
    """`sizes` are those of the fields. Terms of one region share their points."""
    together: dict[Region | None, list[Residual]] = {}
    for term in task.residuals:
        together.setdefault(term.region, []).append(term)
    found: dict[str, Misfit] = {}
    for terms in together.values():
        slots = _slots([row for term in terms for row in term.rows])
        has_integrals = any(node.op == "integral" for node in slots)
        inputs, count = draw_inputs(
            terms[0], _POINTS_WITH_INTEGRALS if has_integrals else _POINTS, rng
        )
        with np.errstate(all="ignore"):
            table = compiled(ansatz, slots).bind(inputs, count, level=1).values(ansatz.theta)
            read = dict(zip(slots, table, strict=True))
            typical = {
                x: max(np.abs(own).mean(), _typical(task, sizes, x)) for x, own in read.items()
            }
            found |= {term.name: _misfit(term, inputs, count, read, typical) for term in terms}
    return {term.name: found[term.name] for term in task.residuals}


def _slots(rows: Sequence[Node]) -> list[Node]:
    """The outermost readings, and integrals of readings."""
    return [node for node in outermost(rows) if readings([node])]


def _misfit(
    term: Residual,
    inputs: Mapping[Node, np.ndarray],
    count: int,
    read: Mapping[Node, np.ndarray],
    typical: Mapping[Node, float],
) -> Misfit:
    squares, losses = np.zeros((2, count))
    for written in term.rows:
        slots = {node: g.variable() for node in _slots([written])}
        (row,), known = g.substitute([written], slots), {x: read[node] for node, x in slots.items()}
        slopes = [Derivation({x: g.constant(1.0)})(row) or g.constant(0.0) for x in slots.values()]
        residual, *found = evaluate_nodes([row, *slopes], {**inputs, **known})
        reach = np.zeros(count)
        for node, slope in zip(slots, found, strict=True):
            reach += np.abs(np.nan_to_num(slope)) * (np.abs(read[node]) + typical[node])
        squares += residual**2
        losses += (residual / (np.hypot(residual, reach) + 1e-300)) ** 2
    balanced = math.sqrt(losses.mean()) if np.isfinite(losses).all() else math.inf
    return Misfit(
        math.sqrt(squares.mean()), balanced, place(inputs, int(losses.argmax()), " near ")
    )
