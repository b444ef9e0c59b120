"""The cost of a step on some cells, from their boxes alone, as if the domain filled each."""

from collections.abc import Sequence

import numpy as np

from ..ansatz.ansatz import Cell
from ..backends.dissection import Pattern
from . import basis, traces
from .faces import neighbours
from .layout import Layout
from .linearization import Cost, cost_of
from .tree import tree_of


def forecast(layout: Layout, cells: Sequence[Cell]) -> Cost:
    """It is meant for ratios: of a tiling that is proposed, to one whose true cost is known."""
    orders = max((own.orders for own in layout.supports if layout.is_tiled(own)), key=len)
    low, high = (np.array([cell[end] for cell in cells]) for end in (0, 1))
    sizes = [len(orders) * len(basis.exponents(cell.degrees)) for cell in cells]
    rows = [len(orders) * int(np.prod(basis.node_counts(cell.degrees))) for cell in cells]
    uses = [[k] for k in range(len(cells))]
    for below, above, axis in neighbours(layout, low, high):
        degrees = [
            max(pair) for pair in zip(cells[below].degrees, cells[above].degrees, strict=True)
        ]
        counts = traces.mode_counts((*degrees[:axis], *degrees[axis + 1 :]), orders[:, axis].max())
        sizes.append(sum(sum(counts[:order]) for order in orders[:, axis]))
        for cell in (below, above):
            uses[cell].append(len(sizes) - 1)
            rows[cell] += sizes[-1]
    pattern = Pattern(tree_of(low, high).children, sizes, uses, rows)
    return cost_of(pattern, int(np.dot(rows, sizes[: len(cells)])), len(sizes))
