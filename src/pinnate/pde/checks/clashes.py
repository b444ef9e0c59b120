"""Conditions that ask two values of one thing, on more than a corner."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ... import graph as g
from ...ad.derive import push_forward
from ...ad.rules import CONSTANT_OPS
from ...expr import normal_node
from ...expr.scalar import ZERO
from ...geometry import Samples
from ...graph import Node
from ..statement import Statement
from ..symbols import Unknown
from .probe import Values, attempt, draw, inputs, place

_CORNER = 0.02  # the largest share of a region that still counts as a corner
_TOLERANCE = 1e-6


class _Row:
    """One row of an equation, seen as a·v + b for the readings and unknowns v."""

    def __init__(self, statement: Statement, node: Node) -> None:
        self.statement, self.region, self.node = statement, statement.region, node
        unknowns = {s.node for s in statement.sought if isinstance(s, Unknown)}
        order = g.walk([node], lambda n: () if n.op in ("field", "integral") else n.args)
        self.variables = [n for n in order if n.op in ("field", "integral") or n in unknowns]

    @cached_property
    def samples(self) -> Samples | None:
        return draw(self.region) if self.region else None

    @cached_property
    def _terms(self) -> tuple[dict[Node, Node], Node]:
        one, others = g.constant(1.0), dict.fromkeys(self.variables)
        slopes = {v: push_forward([self.node], others | {v: one})[0] or ZERO for v in others}
        return slopes, g.substitute([self.node], dict.fromkeys(self.variables, ZERO))[0]

    @cached_property
    def is_linear(self) -> bool:
        """Whether no variable is left in a slope, or hides in a step, whose slope is zero."""
        slopes = self._terms[0].values()
        conditions = [n for n in g.walk([self.node]) if n.dtype == bool or n.op in CONSTANT_OPS]
        return set(g.walk([*slopes, *conditions])).isdisjoint(self.variables)

    def plane(self, variables: Sequence[Node], values: Values) -> tuple[np.ndarray, np.ndarray]:
        """a / |a| and b / |a| at each point."""
        slopes, offset = self._terms
        *a, b = attempt([*[slopes.get(v, ZERO) for v in variables], offset], values)
        size = np.linalg.norm(a, axis=0)
        return a / size, b / size


def check_clashes(statements: Sequence[Statement]) -> None:
    equations = [s for s in statements if s.kind == "equation"]
    rows = [_Row(s, node) for s in equations for node in dict.fromkeys(s.rows)]
    for a, b in itertools.combinations(rows, 2):
        if not _may_clash(a, b):
            continue
        with np.errstate(all="ignore"):
            where = _clash(a, b) or _clash(b, a)
        if where and a.statement is b.statement:
            raise a.statement.refusal(
                "has components that contradict each other. An array is a constant vector: for "
                "values at points, use Data or interpolate."
            )
        if where:
            raise a.statement.refusal(
                f"and the term {b.statement} contradict each other {where}. Drop one, or take one "
                "region out of the other, as in on=domain.boundary - lid."
            )


def _may_clash(a: _Row, b: _Row) -> bool:
    if set(a.variables).isdisjoint(b.variables) or (a.region is None) != (b.region is None):
        return False
    if a.region and b.region and a.region.dimension != b.region.dimension:
        return False
    return a.is_linear and b.is_linear


def _clash(a: _Row, b: _Row) -> str | None:
    """A place, for a message, if `b` contradicts `a` on a fair share of `a`'s region."""
    samples, domain = a.samples, a.statement.domain
    shared = b.region.contains(samples.points) if samples and b.region else np.array(True)
    if not shared.any():
        return None
    variables = list(dict.fromkeys([*a.variables, *b.variables]))
    values = inputs(samples) if samples else {}
    direction, offset = a.plane(variables, values)
    # sin(pi x) at x = 1 is not quite zero, so small means small beside the values elsewhere.
    elsewhere = inputs(draw(domain))
    sizes = [offset, *[row.plane(variables, elsewhere)[1] for row in (a, b)]]
    scale = max(np.median(np.nan_to_num(abs(x), posinf=0)) for x in sizes)
    # Two regions that share a face may have opposite normals on it.
    normals = [normal_node(name) for name in (samples and samples.normals) or ()]
    for sign in (1,) if a.region == b.region else (1, -1):
        other, other_offset = b.plane(variables, values | {n: sign * values[n] for n in normals})
        cosine = np.sign((direction * other).sum(axis=0))
        parallel = (abs(direction - cosine * other) <= _TOLERANCE * abs(direction)).all(axis=0)
        least = _TOLERANCE * np.maximum(scale, abs(offset)) + np.finfo(float).eps
        shared = shared & parallel & (abs(offset - cosine * other_offset) > least)
    if samples is None:
        return "outright" if shared.any() else None
    if samples.weights[shared].sum() <= _CORNER * samples.weights.sum():
        return None
    return f"at {place(samples.points, int(shared.argmax()))}, for example"
