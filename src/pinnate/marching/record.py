"""The windows that a march has solved, and all of them as one graph of place and time.

A point finds its window by bisection, and then its piece in that window's tree. So the graph is as
small for a thousand windows as for one, and only its tables grow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import graph as g
from ..ansatz import Ansatz
from ..ansatz.ansatz import Cell, Tiling
from ..ansatz.scaling import Scale
from ..cells.atlas import Atlas, bound
from ..cells.forms import ansatz_of
from ..cells.graphs import feature_norms, feature_places, piece_at, series, summed, taken
from ..cells.layout import Layout
from ..expr import coordinate_node
from ..graph import Node
from .evolution import Evolution, unbounded

#: A tiling is there to be drawn. Beyond this many boxes, one box stands for several windows.
_MOST_BOXES = 20_000


class Solved(NamedTuple):
    """A window. Its `errors` and `norms` are those of its `Attempt`."""

    start: float
    end: float
    modes: np.ndarray
    errors: np.ndarray
    norms: np.ndarray


class Stretch(NamedTuple):
    """Consecutive windows on the same `cells`. The `modes` are by window, weight and mode."""

    bounds: np.ndarray
    modes: np.ndarray
    errors: np.ndarray
    norms: np.ndarray
    cells: tuple[Cell, ...]
    atlases: tuple[Atlas, ...]


def stretch_of(
    windows: Sequence[Solved], cells: tuple[Cell, ...], atlases: tuple[Atlas, ...]
) -> Stretch:
    starts, ends, modes, errors, norms = map(np.array, zip(*windows, strict=True))
    return Stretch(np.append(starts[0], ends), modes.swapaxes(1, 2), errors, norms, cells, atlases)


def bounds_of(stretches: Sequence[Stretch]) -> np.ndarray:
    return np.concatenate([stretches[0].bounds[:1], *[own.bounds[1:] for own in stretches]])


def window_at(bounds: np.ndarray, time: Node) -> Node:
    """Its index. A window holds its end and not its start."""
    depth, index = (len(bounds) - 2).bit_length(), g.constant(0)
    starts = np.full(2**depth, np.finfo(float).max)
    starts[: len(bounds) - 1] = bounds[:-1]
    for level in reversed(range(depth)):
        later = g.add(index, g.constant(2**level))
        index = g.where(g.apply("lt", taken(starts, later), time), later, index)
    return index


def _on_support(
    layout: Layout, support: int, stretches: Sequence[Stretch], window: Node
) -> tuple[Atlas, Node, list[Node], Node]:
    """The atlas and the piece; by part, where its weights lie in a window; and their norms."""
    counts = [len(own.modes) for own in stretches]
    atlas = bound([own.atlases[support] for own in stretches])
    piece = piece_at(layout, atlas, taken(np.repeat(np.arange(len(counts)), counts), window))
    kinds, kind_of = np.unique(
        np.column_stack([atlas.degrees, atlas.is_level]), axis=0, return_inverse=True
    )
    norms = np.zeros((len(kinds), *atlas.degrees.max(0) + 1))
    places, sizes = np.zeros(norms.shape, int), np.zeros(len(kinds), int)
    for k, (*degrees, is_level) in enumerate(kinds.tolist()):
        own, where = feature_norms(degrees, is_level), feature_places(degrees, norms.shape[1:])
        norms.reshape(len(kinds), -1)[k, where], sizes[k] = own, len(own)
        places.reshape(len(kinds), -1)[k, where] = np.arange(len(own))
    kind = taken(kind_of.ravel(), piece)
    firsts = [
        taken(atlas.starts + part * sizes[kind_of.ravel()], piece)
        for part in range(len(layout.supports[support].parts))
    ]
    return atlas, piece, [g.add(x, taken(places, kind)) for x in firsts], taken(norms, kind)


def ansatz_from(
    evolution: Evolution,
    layout: Layout | None,
    scales: Mapping[str, Scale],
    stretches: Sequence[Stretch],
) -> Ansatz:
    """The fields of a march whose `stretches` fill the time. Without space it has no `layout`."""
    bounds, time = bounds_of(stretches), g.mul(evolution.sign, coordinate_node(evolution.clock))
    window = window_at(bounds, time)
    since = g.sub(time, taken(bounds[:-1], window))
    share = g.sub(g.div(since, taken(np.diff(bounds) / 2, window)), 1.0)
    modes = np.concatenate([own.modes.reshape(-1, own.modes.shape[2]) for own in stretches])
    sizes = np.concatenate([[own.modes.shape[1]] * len(own.modes) for own in stretches])
    table, first = g.constant(modes), taken(np.cumsum(sizes) - sizes, window)

    def weights(places: Sequence[Node]) -> list[Node]:
        return series([g.gather(table, g.add(first, own)) for own in places], share)

    found: dict[tuple[str, int], Node] = {}
    if layout is None:
        found |= zip(evolution.orders, weights(list(map(g.constant, range(sizes[0])))), strict=True)
    else:
        for k, support in enumerate(layout.supports):
            atlas, piece, places, norms = _on_support(layout, k, stretches, window)
            tables = [g.mul(own, norms) for own in weights(places)]
            found |= zip(support.parts, summed(layout, k, atlas, piece, tables), strict=True)
    task = replace(evolution.task, fields=unbounded(evolution.task.fields))
    outputs = {
        name: [found[name, k] for k in range(f.part_count)] for name, f in task.fields.items()
    }
    width = max(len(own.cells) or 1 for own in stretches)
    tiling = Tiling(*_boxes(evolution, stretches), modes.size, 0, len(sizes), width)
    return replace(ansatz_of(task, scales, None, outputs, []), tiling=tiling)


def _boxes(
    evolution: Evolution, stretches: Sequence[Stretch]
) -> tuple[tuple[Cell, ...], tuple[float, ...]]:
    """The cells in space and time, each with the relative error of its window."""
    axis = [own.name for own in evolution.task.domain.axes].index(evolution.clock)
    bounds, degree = evolution.sign * bounds_of(stretches), stretches[0].modes.shape[2] - 1
    tilings = [own.cells or (Cell((), (), ()),) for own in stretches for _ in own.modes]
    with np.errstate(all="ignore"):
        errors = np.concatenate([np.fmax.reduce(own.errors / own.norms, 1) for own in stretches])
    stride, boxes = 1 + sum(map(len, tilings)) // _MOST_BOXES, {}
    for k in range(0, len(tilings), stride):
        first, last = sorted(bounds[[k, min(k + stride, len(tilings))]].tolist())
        for low, high, degrees in tilings[k]:
            box = Cell(
                (*low[:axis], first, *low[axis:]),
                (*high[:axis], last, *high[axis:]),
                (*degrees[:axis], degree, *degrees[axis:]),
            )
            boxes[box] = float(errors[k : k + stride].max())
    return tuple(boxes), tuple(boxes.values())
