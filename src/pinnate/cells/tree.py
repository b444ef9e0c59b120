"""The binary tree over a set of cells. It is found from their boxes, so only those are kept."""

from typing import NamedTuple

import numpy as np


class Tree(NamedTuple):
    """Nodes are numbered with the boxes first, and then from the bottom up.

    Each further node has two `children`, which lie below and above its `cut` along its `axis`.
    """

    children: list[tuple[int, int]]
    axes: list[int]
    cuts: list[float]
    depth: int

    def tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every node's axis, cut, and two children in turn. A box is its own child."""
        boxes = len(self.children) + 1
        children = [*[(box, box) for box in range(boxes)], *self.children]
        return (
            np.array([0] * boxes + self.axes),
            np.array([0.0] * boxes + self.cuts),
            np.ravel(children),
        )

    def ranks(self) -> list[int]:
        """The place of each box in a walk through the tree."""
        boxes, stack, ranks = len(self.children) + 1, [2 * len(self.children)], dict[int, int]()
        while stack:
            if (node := stack.pop()) < boxes:
                ranks[node] = len(ranks)
            else:
                stack += self.children[node - boxes]
        return [ranks[box] for box in range(boxes)]

    def descend(self, points: np.ndarray) -> np.ndarray:
        """The box that each point leads to."""
        axes, cuts, children = self.tables()
        nodes, left = np.full(points.shape[1], len(axes) - 1), np.arange(points.shape[1])
        while len(left := left[nodes[left] > len(self.children)]):
            own = nodes[left]
            nodes[left] = children[
                np.where(points[axes[own], left] > cuts[own], 2 * own + 1, 2 * own)
            ]
        return nodes


def _best_cut(low: np.ndarray, high: np.ndarray) -> tuple[int, float]:
    """The plane through no box that touches the fewest, for the pairs of boxes that it parts."""
    count, best = len(low), (np.inf, 0, 0.0)
    for axis in range(low.shape[1]):
        order = np.argsort(low[:, axis], kind="stable")
        starts, reach = low[order, axis], np.maximum.accumulate(high[order, axis])
        if len(before := np.flatnonzero(reach[:-1] <= starts[1:]) + 1):
            touching = np.searchsorted(starts, starts[before], "right") - before
            costs = touching / (before * (count - before))
            k = before[costs.argmin()]
            best = min(best, (costs.min(), axis, (reach[k - 1] + starts[k]) / 2))
    return best[1], float(best[2])


def tree_of(low: np.ndarray, high: np.ndarray) -> Tree:
    """The tree over boxes, a row each, that came from cutting one box again and again."""
    children: list[tuple[int, int]] = []
    axes, cuts = [], []

    def node_of(boxes: np.ndarray) -> tuple[int, int]:
        if len(boxes) == 1:
            return int(boxes[0]), 0
        axis, cut = _best_cut(low[boxes], high[boxes])
        is_below = low[boxes, axis] < cut
        (a, depth_a), (b, depth_b) = node_of(boxes[is_below]), node_of(boxes[~is_below])
        children.append((a, b))
        axes.append(axis)
        cuts.append(cut)
        return len(low) + len(children) - 1, 1 + max(depth_a, depth_b)

    return Tree(children, axes, cuts, node_of(np.arange(len(low)))[1])
