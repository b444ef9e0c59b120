"""A solution's fields on a mesh of its domain, for other programs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..ansatz import Ansatz
from ..ansatz.values import Points, compiled, values
from ..errors import ProblemError, warn
from ..expr import Axis
from ..files import PathLike, check_writable
from ..geometry import Region
from ..geometry.meshing import Mesh, mesh
from ..pde.task import Task
from ..plot.quantity import checked_choices
from ..tables.exports import export_format, write_columns
from .quantities import field_nodes

#: About how many points a mesh has, by its dimension; and how many are scattered in more than 3.
_VERTICES, _SCATTERED = {1: 1001, 2: 101**2, 3: 31**3}, 20_000


def export(task: Task, ansatz: Ansatz, path: PathLike, given: Mapping[str, Any]) -> None:
    needs_cells = export_format(path) == ".vtu"
    check_writable(path)
    domain, choices = task.domain, checked_choices(given, task.domain.axes)
    free = [axis for axis in domain.axes if axis.name not in choices]
    free.sort(key=lambda axis: ("space", "time", "sweep").index(axis.kind))
    if not free:
        raise ProblemError("Leave a coordinate free. For single values, call solution(e, ...).")
    slices = [{name: float(x) for name, x in choices.items() if not x.ndim}]
    for name, own in choices.items():
        slices = [slices[0] | {name: float(x)} for x in own] if own.ndim else slices
    if needs_cells and len(slices) > 1:
        raise ProblemError("A .vtu file holds one slice. Export each value to a file of its own.")
    if needs_cells and len(free) > 3:
        free, slices = free[:3], [slices[0] | _left_out(free[3:])]
    names = [axis.name for axis in free]
    meshes = [_mesh(domain, names, fixed) for fixed in slices]
    points = {a.name: np.concatenate([m.points[a.name] for m in meshes]) for a in domain.axes}
    fields = {name: _values(task, ansatz, name, points) for name in task.fields}
    write_columns(path, points | fields, names, meshes[0].cells)


def _left_out(axes: Sequence[Axis]) -> dict[str, float]:
    """The end of time, and the middle of any other axis."""
    middles = [(np.geomspace if a.log else np.linspace)(a.low, a.high, 3)[1] for a in axes]
    pairs = zip(axes, middles, strict=True)
    fixed = {a.name: a.high if a.kind == "time" else float(middle) for a, middle in pairs}
    place = ", ".join(f"{name}={x:g}" for name, x in fixed.items())
    warn(
        f"A .vtu file has three dimensions, so this one holds the slice {place}. To choose the "
        f"slice, write export(path, {place})."
    )
    return fixed


def _mesh(domain: Region, names: Sequence[str], fixed: Mapping[str, float]) -> Mesh:
    part = domain.at(fixed) if fixed else domain
    if len(names) > 3 and not part.is_empty:
        return Mesh(part.sample(_SCATTERED), np.empty((0, 0), int))
    found = mesh(domain, names, fixed, _VERTICES[len(names)]) if len(names) <= 3 else None
    if found is None or not len(found.cells):
        raise ProblemError(f"The slice '{part}' misses the domain, or is too thin to mesh.")
    return found


def _values(task: Task, ansatz: Ansatz, name: str, points: Points) -> np.ndarray:
    """A field at the points; NaN at those outside its region."""
    rows = values(compiled(ansatz, field_nodes(task, name)), ansatz, points)
    if task.regions[name] is not task.domain:
        rows[:, ~task.regions[name].contains(points)] = np.nan
    return rows[0] + 1j * rows[1] if len(rows) == 2 else rows[0]
