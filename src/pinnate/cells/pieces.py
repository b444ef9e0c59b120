"""The features of some fields on their part of one cell."""

import numpy as np

from ..ansatz.ansatz import Cell
from ..backends.triangles import Job, absorbed
from ..geometry.clipping import Nodes
from ..geometry.rules import lattice
from . import basis
from .layout import Layout

#: Features are fitted to the box around a piece's nodes, which is widened by this share to reach
#: its boundary. A sliver keeps this share of its cell, lest derivatives magnify rounding.
_MARGIN, _LEAST_FRAME = 0.02, 0.1
#: A piece with all but this share of its cell's volume fills it.
_WHOLE = 1e-7
#: On part of a cell, features that are smaller than this there are not told apart.
_RIDGE = 1e-9

#: For each switch, whether it holds.
Sides = tuple[bool, ...]


class Piece:
    """The features of one support on its part of a cell, on one side of each switch.

    `size` is half of the cell along each axis, and `center` and `half` are those of the frame of
    the features. All are in mapped coordinates, and have just the support's own axes.
    """

    def __init__(
        self, layout: Layout, support: int, cell: Cell, sides: Sides, nodes: Nodes
    ) -> None:
        self.support, self.cell, self.sides, self.nodes = support, cell, sides, nodes
        self._layout, self.axes = layout, list(layout.supports[support].axes)
        self.parts = len(layout.supports[support].parts)
        self.degrees = tuple(cell.degrees[k] for k in self.axes)
        self.count = len(basis.exponents(self.degrees))
        low, high = layout.mapped(np.array([cell.low, cell.high]).T).T
        self.volume = float(nodes.weights.sum())
        self.is_whole = self.volume > (1 - _WHOLE) * np.prod(high - low)
        self.size = self.half = (high - low)[self.axes] / 2
        self.center = (high + low)[self.axes] / 2
        self._root: np.ndarray | None = None
        if self.is_whole:  # in the one order that such pieces share
            points, weights = lattice(low, high, basis.node_counts(cell.degrees))
            points[layout.is_log] = np.exp(points[layout.is_log])
            self.nodes = Nodes(points, weights)
        else:
            points = layout.mapped(nodes.points)[self.axes]
            least, most = points.min(1), points.max(1)
            self.center = (least + most) / 2
            self.half = np.maximum((most - least) * (0.5 + _MARGIN), _LEAST_FRAME * self.size)

    def features(self, points: np.ndarray, orders: tuple[basis.Orders, ...]) -> np.ndarray:
        """By point, derivative in the frame's units, and feature."""
        if points is self.nodes.points and self.is_whole and len(points) == len(self.axes):
            return basis.features_at_nodes(self.degrees, orders)
        return basis.features(self.framed(points), self.degrees, orders)

    def framed(self, points: np.ndarray) -> np.ndarray:
        return (self._layout.mapped(points)[self.axes] - self.center[:, None]) / self.half[:, None]

    def values(self, points: np.ndarray) -> np.ndarray:
        return self.features(points, ((0,) * len(self.axes),))[:, 0]

    def _factor(self, values: np.ndarray) -> np.ndarray:
        """R of the QR of the features at the nodes, with a column for each row of `values` too."""
        roots = np.sqrt(self.nodes.weights / self.volume)[:, None]
        rows = np.hstack([self.values(self.nodes.points), values.T]) * roots
        ridge = _RIDGE * np.eye(rows.shape[1], order="F")
        upper = absorbed(Job(ridge, [np.asfortranarray(rows)]))[: self.count]
        self._root = upper[:, : self.count]
        return upper

    @property
    def root(self) -> np.ndarray | None:
        """R such that ‖Rc‖ is the root mean square for the weights c. None is the identity."""
        if self._root is None and not self.is_whole:
            self._factor(self.nodes.points[:0])
        return self._root

    def orthonormal(self, weights: np.ndarray) -> np.ndarray:
        """Rows of `weights` for features that are orthonormal on the piece, smoothest first."""
        return weights if self.root is None else weights @ self.root.T

    def plain(self, weights: np.ndarray) -> np.ndarray:
        """The reverse of `orthonormal`, for any stack."""
        from scipy.linalg import solve_triangular

        if self.root is None:
            return weights
        return solve_triangular(self.root, weights.reshape(-1, self.count).T).T.reshape(
            weights.shape
        )

    def fitted(self, values: np.ndarray) -> np.ndarray:
        """The weights, a row for each part, that best give `values` at the nodes."""
        from scipy.linalg.blas import dtrsm

        if self.is_whole:
            return (values * self.nodes.weights / self.volume) @ self.values(self.nodes.points)
        upper = self._factor(values)
        return dtrsm(1.0, upper[:, : self.count], upper[:, self.count :]).T
