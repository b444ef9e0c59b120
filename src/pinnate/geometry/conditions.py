"""The part of a union of patches on which a condition holds, one comparison at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import ProblemError
from ..expr import (
    Axis,
    Expr,
    condition_node,
    coordinate_node,
    evaluate,
    evaluate_nodes,
    is_equality,
    names_read,
    normal_node,
)
from ..graph import Node
from .charts import Tolerance
from .cutting import Halves, divide
from .normals import Normal, components
from .patch import Filter, Patch
from .rules import Array, Points, select, sequence

_TRIALS = 8
_STUB = 1e-5


@dataclass(frozen=True)
class Comparison(Filter):
    """Whether a boolean graph is true. For a < b the score is b - a, which guides the search."""

    node: Node
    reads: tuple[str, ...]
    normal: Normal | None

    @property
    def names(self) -> tuple[str, ...]:
        return self.reads

    def score(self, points: Points) -> Array:
        gap = self._gap(points)
        return np.where(gap == 0, 1e-300, gap) if self.node.op == "le" else gap

    def verdict(self, patch: Patch) -> bool | None:
        # On a face along which a equals b, rounding must not decide between a < b and a > b.
        if self.node.op not in ("lt", "le") or not self.reads:
            return None
        trials = patch.place(sequence(_TRIALS, np.full(patch.size, 0.3)))
        # Row 0 holds the trial points, and each next row moves one coordinate by its tolerance.
        rows = np.repeat(np.arange(len(self.reads) + 1), _TRIALS)
        points = select(trials, np.arange(len(rows)) % _TRIALS)
        for row, name in enumerate(self.reads, 1):
            points[name] = points[name] + self.tolerance[name] * (rows == row)
        gaps = self._gap(points).reshape(-1, _TRIALS)
        noise = np.abs(gaps - gaps[0]).sum(axis=0)
        return self.node.op == "le" if (np.abs(gaps[0]) < noise).all() else None

    def _gap(self, points: Points) -> Array:
        values = {coordinate_node(name): points[name] for name in self.reads}
        if self.normal is not None:
            normal = components(self.normal, points, tuple(points))
            values |= {normal_node(name): x for name, x in normal.items()}
        with np.errstate(all="ignore"):
            if self.node.op in ("lt", "le"):
                a, b = evaluate_nodes(self.node.args, values)
                gap = np.subtract(b, a, dtype=float)
            else:
                gap = np.where(evaluate_nodes([self.node], values)[0], 1.0, -1.0)
        gap = np.clip(np.where(np.isnan(gap), -np.inf, gap), -1e200, 1e200)
        return np.broadcast_to(gap, next(iter(points.values())).shape)


def parse(condition: Any, axes: tuple[Axis, ...], has_normal: bool) -> Node:
    """The boolean graph of a condition, which may read only these axes and perhaps the normal."""
    if not isinstance(condition, Expr):
        raise ProblemError(
            f"where() takes a comparison of the coordinates, not a {type(condition).__name__}. "
            "Write x, y = domain.coords, and then, for example, where((x > 0.5) & (y < 1))."
        )
    if is_equality(condition):
        raise ProblemError(
            f"where({condition}) asks for exact equality, which sampled points never meet. "
            "For a face, a slice or a point, use at(), as in at(x=0)."
        )
    node = condition_node(condition, axes)
    # A trial names whatever is missing: a foreign coordinate, the normal, the value of a field.
    point = {axis.name: axis.low for axis in axes}
    evaluate(condition, point, point if has_normal else None, axes)
    return node


def satisfying(patches: Sequence[Patch], node: Node, tolerance: Tolerance) -> list[Patch]:
    """The pieces on which the boolean graph is true. Some may be empty."""
    pieces = []
    for patch in patches:
        true, false = _split([patch], node, tolerance)
        pieces += true if false else [patch]
    return pieces


def _split(patches: list[Patch], node: Node, tolerance: Tolerance) -> Halves:
    if not patches:
        return [], []
    if node.op in ("not", "and", "or"):
        true, false = _split(patches, node.args[0], tolerance)
        if node.op == "not":
            return false, true
        if node.op == "and":
            true, more = _split(true, node.args[1], tolerance)
            return true, false + more
        more, false = _split(false, node.args[1], tolerance)
        return true + more, false
    normal = patches[0].normal if names_read([node], "normal") else None
    reads = tuple(sorted({*names_read([node]), *(normal.names if normal else ())}))
    return divide(patches, Comparison(node, reads, normal, tolerance=tolerance))


def without_stubs(
    pieces: list[Patch], whole: Sequence[Patch], axes: Sequence[Axis], tolerance: Tolerance
) -> list[Patch]:
    """Drop the stubs of its neighbours that come with a face picked by a test like x < 1e-9.

    They have other normals, and as parts of their own they would get a good share of the points.
    """
    uncut = set(whole)
    extent = {axis.name: axis.high - axis.low for axis in axes}
    shares = np.array([piece.share(extent) for piece in pieces])

    def is_stub(piece: Patch, share: float) -> bool:
        corners = piece.place(np.tile([0.0, 1.0], (piece.size, 1)))
        larger = (pieces[k] for k in np.flatnonzero(_STUB * shares > share))
        return any(
            other.normal != piece.normal and other.contains(corners, tolerance).any()
            for other in larger
        )

    pairs = zip(pieces, shares, strict=True)
    return [piece for piece, share in pairs if piece in uncut or not is_stub(piece, share)]
