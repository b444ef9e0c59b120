"""The result of a solve."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import graph as g
from ..archive import read_archive, reading, write_archive
from ..errors import ProblemError, warn
from ..expr import Expr, coordinate_node, coordinates, keyword_points
from ..files import PathLike
from ..pde import Unknown, expand
from ..pde.symbols import readings
from . import pictures
from .bars import bars_of
from .contents import Contents
from .exact import archivable
from .export import export
from .integrals import Evaluation
from .saving import KIND, contents_of, document_of


class Solution:
    """The fields and unknowns that `solve` found. Call it for values.

    `report` says how far to trust it, and `history` how training went. `fields` and `coords` hold
    the symbols by name.

    >>> import pinnate as pn
    >>> domain = pn.Time(t=(0, 1))
    >>> (t,) = domain.coords
    >>> u = pn.Field("u", t)
    >>> problem = pn.Problem(domain, [pn.Eq(u.d(t), 2 * t), pn.Eq(u, 0, on=domain.initial)])
    >>> solution = pn.solve(problem, steps=20)
    >>> solution(u.d(t), t=[0.25, 0.5]).round(4)
    array([0.5, 1. ])
    """

    plot, animate = pictures.plot, pictures.animate
    plot_error, plot_residual = pictures.plot_error, pictures.plot_residual
    plot_cells = pictures.plot_cells
    plot_history = pictures.plot_history

    def __init__(self, contents: Contents) -> None:
        self._contents, self.report, self.history = contents, contents.report, contents.history
        self.fields, self._axes = dict(contents.task.fields), contents.task.domain.axes
        self.coords = {x.name: x for x in coordinates(self._axes)}

    def __call__(
        self, e: Any, points: Mapping[str, Any] | None = None, /, **keywords: Any
    ) -> np.ndarray:
        """The values of an expression, or of the field with this name. The coordinates broadcast.

        The axes of a vector or a tensor come last.
        """
        nodes, flat, shape, is_complex = self._expanded(
            self._contents.expression(e), keyword_points(points, keywords)
        )
        evaluation = Evaluation(self._contents.ansatz, nodes, flat, self._contents.tolerance)
        found, errors = evaluation.with_errors()
        if evaluation.is_rough:
            warn(
                f"An integral in {e} is too rough to settle, and may be off by "
                f"{np.nanmax(errors):.1e}. Look for a singularity in it, or give fewer points."
            )
        found = np.ascontiguousarray(found.T)
        return (found.view(complex) if is_complex else found).reshape(shape)

    def error(
        self, e: Any, points: Mapping[str, Any] | None = None, /, **keywords: Any
    ) -> np.ndarray:
        """The estimated absolute error of `solution(e, ...)`, for any expression or name.

        It is numerical: the noise of data is in `stderr`. It is inf for what the terms do not
        determine.

        >>> import pinnate as pn
        >>> solution = pn.solve(pn.problems.get("heat"), tolerance=1e-5)
        >>> u, x = solution.fields["u"], solution.coords["x"]
        >>> bool(solution.error(u.d(x), x=0, t=0.5) < 1e-3)
        True
        """
        contents = self._contents
        e = (
            contents.task.unknowns.get(e)
            if isinstance(e, str) and e in contents.task.unknowns
            else contents.expression(e)
        )
        nodes, flat, shape, is_complex = self._expanded(e, keyword_points(points, keywords))
        bars = bars_of(contents, nodes, flat)
        return (np.hypot(bars[::2], bars[1::2]) if is_complex else bars).T.reshape(shape)

    def _expanded(
        self, e: Any, points: Mapping[str, Any]
    ) -> tuple[Sequence[g.Node], dict[str, np.ndarray], tuple[int, ...], bool]:
        """Its real graphs, the flat points, the result's shape, and whether that is complex."""
        given = self._points(points)
        shape = np.broadcast_shapes(*[x.shape for x in given.values()])
        flat = {name: np.broadcast_to(x, shape).ravel() for name, x in given.items()}
        own_shape, is_complex, nodes = expand(e, self._axes)
        self._contents.require_known(e, nodes, flat)
        self._warn_outside(nodes, flat)
        return nodes, flat, shape + own_shape, is_complex

    def __getitem__(self, unknown: Unknown | str) -> float:
        """The value of an unknown."""
        return self.report.unknowns[self._unknown_name(unknown)]

    def stderr(self, unknown: Unknown | str) -> float:
        """The standard error of an unknown: NaN with no data, and inf if it is not determined."""
        return self.report.stderr[self._unknown_name(unknown)]

    def save(self, path: PathLike) -> None:
        """Write an archive, which `load` opens without the code that stated the problem.

        The usual suffix is ".pinn". A file at `path` is replaced only once the new one is whole.

        >>> import pathlib, tempfile, pinnate as pn
        >>> solution = pn.solve(pn.problems.get("heat"), steps=2)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     solution.save(pathlib.Path(folder, "heat.pinn"))
        ...     pn.load(pathlib.Path(folder, "heat.pinn")).report.steps
        2
        """
        write_archive(path, KIND, document_of(archivable(self._contents)))

    def export(
        self, path: PathLike, points: Mapping[str, Any] | None = None, /, **fixed: Any
    ) -> None:
        """Write the coordinates and fields on a mesh of the domain, as ".csv", ".npz" or ".vtu".

        `t=0.5` fixes a coordinate. In a table, `t=[0, 0.5, 1]` gives several slices. A field is
        NaN outside its own region.

        >>> import pathlib, tempfile, pinnate as pn
        >>> solution = pn.solve(pn.problems.get("heat"), steps=16)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     solution.export(pathlib.Path(folder, "heat.csv"), t=0.5)
        ...     list(pn.read_table(pathlib.Path(folder, "heat.csv")))
        ['x', 't', 'u']
        """
        export(self._contents.task, self._contents.ansatz, path, keyword_points(points, fixed))

    def __repr__(self) -> str:
        return str(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        # It may hold the user's functions, so copies go the way of an archive.
        return _restored, (document_of(archivable(self._contents)),)

    def _unknown_name(self, unknown: Any) -> str:
        name = getattr(unknown, "name", unknown)
        if isinstance(name, str) and name in self.fields:
            raise ProblemError(f"{name} is a field. Get its values with solution({name}, ...).")
        if not isinstance(name, str) or name not in self.report.unknowns:
            raise self._contents.missing("unknown", name)
        return name

    def _points(self, given: Mapping[str, Any]) -> dict[str, np.ndarray]:
        arrays = {}
        for name, value in given.items():
            if name not in self.coords:
                raise ProblemError(f"There is no coordinate {name}: only {', '.join(self.coords)}.")
            if isinstance(value, Expr) or np.asarray(value).dtype.kind not in "biuf":
                raise ProblemError(f"{name}= takes real numbers, not {value!r}.")
            arrays[name] = np.asarray(value, float)
        try:
            np.broadcast_shapes(*[x.shape for x in arrays.values()])
        except ValueError:
            shapes = ", ".join(f"{name} {x.shape}" for name, x in arrays.items())
            raise ProblemError(
                f"The shapes of the coordinates do not broadcast: {shapes}. For a grid, give each "
                "an axis of its own, as in x=xs[:, None], t=ts."
            ) from None
        return arrays

    def _warn_outside(self, nodes: Sequence[g.Node], points: Mapping[str, np.ndarray]) -> None:
        here = {
            jet.attr.field.name
            for jet in readings(nodes)
            if jet.args == tuple(map(coordinate_node, jet.attr.field.names))
        }
        # Under a condition, a field may be read only where it lives.
        is_guarded = any(node.op == "where" for node in g.walk(nodes))
        for name in () if is_guarded else sorted(here):
            region, own = self._contents.task.regions[name], self.fields[name].names
            anchor = region.sample(1)
            wrapped = {a.name for a in self._axes if a.periodic}
            place = {n: points[n] if n in own and n not in wrapped else anchor[n] for n in anchor}
            if outside := int((~region.contains(place)).sum()):
                warn(
                    f"{outside} of the points lie outside the region where {name} was solved for. "
                    "Its values there are an extrapolation, and mean nothing."
                )


def _restored(document: Mapping[str, Any]) -> Solution:
    return Solution(contents_of(document))


def load(path: PathLike) -> Solution:
    """The solution in an archive from `Solution.save`, `pinnate solve` or `checkpoint=`.

    Nothing in the file is executed. One that is damaged, foreign or from a newer version of the
    format raises a `FormatError`. `fields` and `coords` hold the symbols to write expressions with.

    >>> import pathlib, tempfile, pinnate as pn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "heat.pinn")
    ...     pn.solve(pn.problems.get("heat"), steps=2).save(path)
    ...     solution = pn.load(path)
    >>> u, x = solution.fields["u"], solution.coords["x"]
    >>> solution(u.d(x), x=[0.25, 0.5], t=0).shape
    (2,)
    """
    document = read_archive(path, KIND)
    with reading(path):
        return _restored(document)
