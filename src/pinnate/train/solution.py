"""The result of a solve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import graph as g
from ..errors import ProblemError, warn
from ..expr import Expr, coordinate_node, coordinates, keyword_points, names_read
from ..io import read_archive, reading, write_archive
from ..io.files import PathLike
from ..pde import Field, Problem, Unknown, expand, unknown_node
from ..pde.lower.trial import Function
from ..pde.symbols import readings
from . import sampling
from .export import export
from .pictures import Pictures
from .report import History, Report
from .saving import Contents, contents_of, document_of
from .subject import Subject
from .windows import Piece, joined

_KIND = "solution"


class Solution(Pictures):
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

    def __init__(
        self, problem: Problem | Subject, pieces: Sequence[Piece], report: Report, history: History
    ) -> None:
        self.report, self.history = report, history
        self._subject = problem if isinstance(problem, Subject) else Subject.of(problem)
        self._task, self._pieces = self._subject.task, tuple(pieces)
        self.fields = dict(self._task.fields)
        self.coords = {x.name: x for x in coordinates(self._task.domain.axes)}
        self._axes, self._regions = self._task.domain.axes, self._task.regions
        self._trial = joined(pieces, self._axes)

    def __call__(
        self, e: Any, points: Mapping[str, Any] | None = None, /, **keywords: Any
    ) -> np.ndarray:
        """The values of an expression, or of the field with this name. The coordinates broadcast.

        The axes of a vector or a tensor come last.
        """
        given = self._points(keyword_points(points, keywords))
        shape = np.broadcast_shapes(*[x.shape for x in given.values()])
        flat = {name: np.broadcast_to(x, shape).ravel() for name, x in given.items()}
        own_shape, is_complex, nodes = expand(self._expression(e), self._axes)
        self._require_known(e, nodes, flat)
        self._warn_outside(nodes, flat)
        rows = sampling.values(sampling.compiled(self._trial, nodes), self._trial, flat)
        values = np.ascontiguousarray(rows.T)
        return (values.view(complex) if is_complex else values).reshape(shape + own_shape)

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
        >>> solution = pn.solve(pn.problems.get("heat"), steps=16)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     solution.save(pathlib.Path(folder, "heat.pinn"))
        ...     pn.load(pathlib.Path(folder, "heat.pinn")).report.steps
        16
        """
        write_archive(path, _KIND, self._document(self._subject.archivable()))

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
        export(self._task, self._trial, path, keyword_points(points, fixed))

    def __repr__(self) -> str:
        return str(self.report)

    def __reduce__(self) -> tuple[Any, ...]:
        # Graphs are interned and a problem holds functions, so copies go the way of an archive.
        return _restored, (self._document(self._subject.archivable()),)

    def _document(self, subject: Subject) -> dict[str, Any]:
        return document_of(Contents(subject, self._pieces, self.report, self.history))

    def _has_exact(self, name: str) -> bool:
        return name in self._subject.exact

    def _exact_values(self, name: str, points: sampling.Points) -> np.ndarray | None:
        return self._subject.exact[name](points) if self._has_exact(name) else None

    def _unknown_name(self, unknown: Any) -> str:
        name = getattr(unknown, "name", unknown)
        if isinstance(name, str) and name in self.fields:
            raise ProblemError(f"{name} is a field. Get its values with solution({name}, ...).")
        if not isinstance(name, str) or name not in self.report.unknowns:
            raise self._missing("unknown", name)
        return name

    def _missing(self, kind: str, name: object) -> ProblemError:
        known = ", ".join([*self.fields, *self.report.unknowns])
        return ProblemError(
            f"The {kind} {name} was in no term of the problem, so the solution has no value for "
            f"it. It has {known}. Add a term for {name} and solve again."
        )

    def _expression(self, e: Any) -> Any:
        if not isinstance(e, str):
            return e
        if e not in self.fields and e not in self.report.unknowns:
            raise self._missing("field", e)
        return self.fields[e] if e in self.fields else self[e]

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

    def _require_known(self, e: Any, nodes: Sequence[g.Node], points: Mapping[str, Any]) -> None:
        for jet in readings(nodes):
            field, own = jet.attr.field, self.fields.get(jet.attr.field.name)
            if own is None:
                raise self._missing("field", field.name)
            if (own.names, own.complex) != (field.names, field.complex):
                raise ProblemError(
                    f"This {field.name} is not the field that was solved for. Use "
                    f"solution.fields[{field.name!r}]."
                )
        known = {unknown_node(name) for name in self.report.unknowns}
        for node in g.walk(nodes):
            if isinstance(node.attr, tuple) and node.attr[:1] == ("unknown",) and node not in known:
                raise self._missing("unknown", node.attr[1])
        if names_read(nodes, "normal"):
            raise ProblemError(
                f"{e} uses the normal, which bare points do not have. Evaluate the gradient, and "
                "take the normals from region.evaluate(normal, n); or integrate over the region."
            )
        needed = names_read(nodes) + names_read(nodes, "dummy")
        if missing := [name for name in needed if name not in points]:
            raise ProblemError(
                f"{e} depends on {missing[0]}. Give its values, as in {missing[0]}=0.5."
            )

    def _warn_outside(self, nodes: Sequence[g.Node], points: Mapping[str, np.ndarray]) -> None:
        here = {
            jet.attr.field.name
            for jet in readings(nodes)
            if jet.args == tuple(map(coordinate_node, jet.attr.field.names))
        }
        # Under a condition, a field may be read only where it lives.
        is_guarded = any(node.op == "where" for node in g.walk(nodes))
        for name in () if is_guarded else sorted(here):
            region, own = self._regions[name], self.fields[name].names
            anchor = region.sample(1)
            wrapped = {a.name for a in self._axes if a.periodic}
            place = {n: points[n] if n in own and n not in wrapped else anchor[n] for n in anchor}
            if outside := int((~region.contains(place)).sum()):
                warn(
                    f"{outside} of the points lie outside the region where {name} was solved for. "
                    "Its values there are an extrapolation, and mean nothing."
                )


def _restored(document: Mapping[str, Any]) -> Solution:
    return Solution(*contents_of(document))


def load(path: PathLike) -> Solution:
    """The solution in an archive from `Solution.save`, `pinnate solve` or `checkpoint=`.

    Nothing in the file is executed. One that is damaged, foreign or from a newer version of the
    format raises a `FormatError`. `fields` and `coords` hold the symbols to write expressions with.

    >>> import pathlib, tempfile, pinnate as pn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "heat.pinn")
    ...     pn.solve(pn.problems.get("heat"), steps=16).save(path)
    ...     solution = pn.load(path)
    >>> u, x = solution.fields["u"], solution.coords["x"]
    >>> solution(u.d(x), x=[0.25, 0.5], t=0).shape
    (2,)
    """
    return load_checkpoint(path)[0]


def save_checkpoint(path: PathLike, solution: Solution, state: Mapping[str, Any]) -> None:
    """An archive that also holds the tree `state`. It runs none of the user's exact functions."""
    write_archive(path, _KIND, solution._document(solution._subject) | {"checkpoint": state})


def load_checkpoint(path: PathLike) -> tuple[Solution, Any]:
    """The solution, and the unchecked tree that was saved with it, or None."""
    document = read_archive(path, _KIND)
    with reading(path):
        return _restored(document), document.get("checkpoint")


def starting_point(
    start: Any, problem: Problem, will_train: bool = True
) -> tuple[list[Piece], dict[str, float]]:
    """The pieces of an earlier solution that `problem` can begin from, and its unknowns' values."""
    if start is None:
        return [], {}
    if not isinstance(start, Solution):
        raise ProblemError(f"start takes a Solution, from solve or load, not {start!r}.")
    guesses = {n: value for n, value in start.report.unknowns.items() if n in problem.unknowns}
    guesses = {
        n: value for n, value in guesses.items() if value > 0 or not problem.unknowns[n].positive
    }
    shared = [name for name in start.fields if name in problem.fields]
    if not shared and not guesses:
        raise ProblemError(
            f"start= has {', '.join([*start.fields, *start.report.unknowns])}, and the problem has "
            "none of these. Fields and unknowns are matched by name."
        )

    def form(field: Any, axes: Any) -> tuple[Any, ...]:
        periods = {(a.name, a.high - a.low) for a in axes if a.periodic and a.name in field.names}
        return field.names, field.complex, field.positive, periods

    for name in shared:
        if form(start.fields[name], start._axes) != form(problem.fields[name], problem.domain.axes):
            raise ProblemError(
                f"The field {name} of start= differs from the problem's in its coordinates, its "
                "periods, or being complex or positive. Make them agree, or rename one of them."
            )
    values = {unknown_node(n): g.constant(value) for n, value in start.report.unknowns.items()}

    def inherited(old: Function, field: Field) -> Function:
        """A new transform is a constraint, so it acts on what the old one acted on."""
        if not field.has_transform:
            return old._replace(inner=tuple(g.substitute(old.parts, values)))
        if old.parts == old.inner:
            warn(
                f"{field.name} has a transform that start= lacks, so it begins as another function."
            )
        return old

    pieces = []
    for piece in start._pieces:
        trial = piece.trained if will_train else piece.trial
        fields = {name: inherited(trial.fields[name], problem.fields[name]) for name in shared}
        pieces.append(Piece(piece.end, replace(trial, fields=fields, unknowns={}).pruned()))
    return pieces if shared else [], guesses
