"""What a solution remembers of its problem. None of it needs the user's code once it is loaded."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import ProblemError, warn
from ..expr import Axis, coordinate_node, evaluate_nodes
from ..graph import Node
from ..pde import Problem
from ..pde.lower.task import Task
from .sampling import Points


@dataclass(frozen=True)
class Formula:
    """An exact field as a graph of the coordinates; two graphs if it is complex."""

    parts: tuple[Node, ...]

    def __call__(self, points: Points) -> np.ndarray:
        inputs = {coordinate_node(name): np.asarray(x, float) for name, x in points.items()}
        with np.errstate(all="ignore"):
            real, *imaginary = evaluate_nodes(self.parts, inputs)
        zeros = np.zeros(np.broadcast_shapes(*map(np.shape, points.values())))
        return zeros + (real + 1j * imaginary[0] if imaginary else real)


@dataclass(frozen=True)
class Tabulated:
    """An exact field that was a Python function, at the only points where it is still known."""

    name: str
    axes: tuple[Axis, ...]
    points: Points
    values: np.ndarray

    def __call__(self, points: Points) -> np.ndarray:
        from scipy.spatial import KDTree

        def scaled(p: Points) -> np.ndarray:
            columns = [(p[a.name] - a.low) / (a.high - a.low) for a in self.axes]
            return np.stack(np.broadcast_arrays(*columns), -1)

        # The bound allows for rounding on another machine. Interpolating would swamp the error.
        distance, nearest = KDTree(scaled(self.points)).query(scaled(points), p=np.inf)
        if np.any(distance > 1e-13):
            raise ProblemError(
                f"The exact solution for {self.name} was a Python function, so the archive holds "
                "it only at the points of plot_error() with no arguments. For other points, "
                "compare solution(...) with that function yourself."
            )
        return self.values[nearest]


class Subject(NamedTuple):
    name: str | None
    task: Task
    exact: Mapping[str, Callable[[Points], Any]]

    @staticmethod
    def of(problem: Problem) -> Subject:
        exact: dict[str, Callable[[Points], Any]] = {}
        for name in filter(problem.has_exact, problem.fields):
            parts = problem.exact_graphs.get(name)
            exact[name] = Formula(parts) if parts else partial(problem.exact_values, name)
        return Subject(problem.name and str(problem.name), Task.of(problem), exact)

    def archivable(self) -> Subject:
        """With each exact field that is a Python function replaced by a table of its values."""
        exact = {}
        for name, known in self.exact.items():
            try:
                is_data = isinstance(known, Formula | Tabulated)
                exact[name] = known if is_data else self._tabulated(name)
            except Exception as error:  # the user's code must not cost them the archive
                warn(f"The exact solution for {name} is left out of the archive: {error}")
        return self._replace(exact=exact)

    def _tabulated(self, name: str) -> Tabulated:
        from ..plot.figures import quantity_panels
        from ..plot.quantity import Quantity

        axes = tuple(a for a in self.task.domain.axes if a.name in self.task.fields[name].names)
        asked: list[Points] = []

        def note(points: Points) -> np.ndarray:
            asked.append(points)
            return points[axes[0].name][None]

        names = tuple(axis.name for axis in axes)
        quantity_panels(Quantity(name, self.task.regions[name], names, note), {})
        points = {n: np.concatenate([group[n] for group in asked]) for n in names}
        return Tabulated(name, axes, points, self.exact[name](points))
