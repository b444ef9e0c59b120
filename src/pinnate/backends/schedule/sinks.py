"""Take a gradient's pieces apart, so that no outer product is ever formed at a single point."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ... import graph as g
from ...graph import Node

#: Nodes, each with the offset at which it adds into the gradient.
Pieces = Sequence[tuple[int, Node]]

_SUMS = frozenset({"add", "sub", "neg"})
_ONE_TO_ONE = frozenset({"reshape", "transpose", "slice", "embed", "concat"})


@dataclass
class Sink:
    """Terms that add into the gradient at `targets`, where -1 is nowhere.

    They are either vectors or pairs of factors of a matrix product.
    """

    targets: np.ndarray
    vectors: list[Node] = field(default_factory=list)
    factors: list[tuple[Node, Node]] = field(default_factory=list)


def _is_outer(node: Node, varying: set[Node]) -> bool:
    if node.op != "matmul" or node.ndim != 2 or node not in varying:
        return False
    a, b = node.args
    return a.size > 0 and (varying.issuperset(node.args) or node.size > a.size + b.size)


def _operand_targets(node: Node, targets: np.ndarray) -> list[np.ndarray]:
    """Where each entry of each operand of a one-to-one op ends up."""
    ends = np.cumsum([1, *[a.size for a in node.args]])
    labels = [np.arange(*ends[i : i + 2]).reshape(a.shape) for i, a in enumerate(node.args)]
    found = np.full(ends[-1], -1)
    found[g.function(node)(*labels)] = targets
    return [found[label] for label in labels]


def split(pieces: Pieces, inputs: Sequence[Node]) -> list[Sink]:
    """The sinks whose sum is that of `pieces`, given the `inputs` that vary with the point."""
    order = g.walk(node for _, node in pieces)
    varying = g.dependents(order, inputs)
    sparse: set[Node] = set()  # cheaper in parts than as a whole
    for node in order:
        passes = node.op in _SUMS or node.op in _ONE_TO_ONE
        inherits = passes and not sparse.isdisjoint(node.args)
        if inherits or node.op in ("embed", "concat") or _is_outer(node, varying):
            sparse.add(node)

    sinks: dict[tuple[object, ...], Sink] = {}
    stack = [(n, at + np.arange(n.size).reshape(n.shape), False) for at, n in reversed(pieces)]
    while stack:
        node, targets, negated = stack.pop()
        if g.uniform_value(node) == 0 or not (targets >= 0).any():
            continue
        if node not in sparse:
            flat = g.reshape(g.neg(node) if negated else node, (node.size,))
            sinks.setdefault((targets.tobytes(),), Sink(targets.ravel())).vectors.append(flat)
        elif node.op == "matmul":
            a, b = node.args
            sink = sinks.setdefault((targets.tobytes(), node.shape), Sink(targets))
            sink.factors.append((a, g.neg(b) if negated else b))
        elif node.op in _SUMS:
            flips = {"add": (False, False), "sub": (False, True), "neg": (True,)}[node.op]
            for arg, flip in zip(node.args, flips, strict=True):
                stack.append((g.broadcast(arg, node.shape), targets, negated != flip))
        else:
            parts = zip(node.args, _operand_targets(node, targets), strict=True)
            stack.extend((arg, own, negated) for arg, own in parts)
    return list(sinks.values())


def _linear_operands(node: Node, varying: set[Node]) -> list[Node]:
    """The varying operands of `node`, if it is linear in them with the same slope everywhere."""
    moving = [a for a in node.args if a in varying]
    if node.op in _SUMS or node.op in _ONE_TO_ONE or node.op in ("sum", "broadcast", "cumsum"):
        linear = all(a in varying or g.uniform_value(a) == 0 for a in node.args)
    elif node.op in ("div", "gather", "scatter"):
        linear = node.args[1] not in varying
    else:
        linear = node.op in ("mul", "matmul") and len(moving) == 1
    return moving if linear and not _is_outer(node, varying) else []


def defer(pieces: Pieces, inputs: Sequence[Node], size: int) -> tuple[Pieces, Node, Pieces]:
    """Put off linear work on outer products, as for x @ (g * V), until the points are summed.

    Returns the pieces to sum, which may reach beyond the gradient's `size`; a variable for that
    longer sum; and the pieces to compute from it afterwards.
    """
    order = g.walk(node for _, node in pieces)
    varying = g.dependents(order, inputs)
    over_outer: set[Node] = set()
    late: set[Node] = set()
    for node in order:
        operands = _linear_operands(node, varying)
        if not over_outer.isdisjoint(operands):
            over_outer.add(node)
            if not late.isdisjoint(operands) or node.op not in _SUMS | _ONE_TO_ONE:
                late.add(node)
        elif _is_outer(node, varying):
            over_outer.add(node)

    def cuts() -> Iterator[Node]:
        roots = [node for _, node in pieces if node in late]
        under = g.walk(roots, lambda n: _linear_operands(n, varying) if n in late else ())
        return (node for node in under if node not in late)

    extra = []
    for node in cuts():
        extra.append((size, node))
        size += node.size
    total = g.variable((size,), inputs[-1].dtype)
    sums = {n: g.reshape(g.slice_(total, [range(at, at + n.size)]), n.shape) for at, n in extra}
    after = [(at, g.substitute([node], sums)[0]) for at, node in pieces if node in late]
    return [(at, node) for at, node in pieces if node not in late] + extra, total, after
