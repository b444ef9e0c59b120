"""A problem: a domain and the terms that hold in it."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ProblemError
from ..expr import printing
from ..expr.printing import LATEX, TEXT, words
from ..geometry import Domain, Region
from .checks import check
from .exact import exact_functions, exact_graphs
from .statement import Statement, embedded, term_names
from .symbols import Field, Unknown, sought_in
from .terms import Term, placed


class Problem:
    """A domain and a list of terms (`Eq`, `Data`, `Minimize`), checked when it is built.

    `exact` maps a field to an expression, or to a function of keyword arrays, and is for reporting
    only. `settings` are defaults for `solve`.

    >>> import pinnate as pn
    >>> domain = pn.Time(t=(0, 1))
    >>> (t,) = domain.coords
    >>> u = pn.Field("u", t)
    >>> pn.Problem(domain, [pn.Eq(u.d(t), -u), pn.Eq(u, 1, on=domain.initial)], name="decay")
    decay: find u(t) for 0 <= t <= 1
      equation     u_t = -u
      u at t = 0   u = 1 at t = 0
    """

    def __init__(
        self,
        domain: Domain,
        terms: Iterable[Term],
        exact: Mapping[Any, Any] | None = None,
        name: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(domain, Domain):
            raise ProblemError(
                f"Problem takes a domain first, made from Box, Ball, Polygon, Time and Sweep with "
                f"*, -, | and &, not {domain!r}."
            )
        if settings is not None and not isinstance(settings, Mapping):
            raise ProblemError("settings is a dict of defaults for solve, such as {'points': 500}.")
        self.domain, self.name, self.settings = domain, name, dict(settings or {})
        self.terms = tuple(_flattened(terms))
        if not self.terms:
            raise ProblemError("The problem has no terms. Give it at least one Eq or Data.")
        mentioned = _with_transforms(sought_in(e for t in self.terms for e in t.expressions))
        self._require_distinct_names(mentioned)
        regions = {f.name: self._region_of(f) for f in mentioned if isinstance(f, Field)}
        statements = [
            Statement(term, label, domain, regions)
            for term, label in zip(self.terms, term_names(self.terms), strict=True)
        ]
        sought = {s.name: s for s in _with_transforms([s for t in statements for s in t.sought])}
        self.fields = {label: s for label, s in sought.items() if isinstance(s, Field)}
        self.unknowns = {label: s for label, s in sought.items() if isinstance(s, Unknown)}
        self.field_regions = {label: regions[label] for label in self.fields}
        self._exact = exact_functions(exact, sought, domain.axes)
        self.exact_graphs = exact_graphs(exact, domain.axes)
        check(statements, regions)
        self.residuals = tuple(statement.residual() for statement in statements)

    def __getstate__(self) -> dict[str, Any]:
        trial = _Rehearsal(io.BytesIO())
        trial.supplied = {f"The network of {n}": f.network for n, f in self.fields.items()}
        trial.supplied |= {f"The exact solution for {n}": f for n, f in self._exact.items()}
        trial.supplied |= {f"The setting {n!r}": value for n, value in self.settings.items()}
        return {"_rehearsal": trial} | vars(self) | {"_rehearsal": trial}  # first, and not stale

    def _require_distinct_names(self, mentioned: Sequence[Field | Unknown]) -> None:
        taken = {axis.name: "a coordinate" for axis in self.domain.axes}
        for s in mentioned:
            kind = "a field" if isinstance(s, Field) else "an unknown"
            if s.name in taken:
                raise ProblemError(
                    f"The name {s.name!r} is used twice: for {taken[s.name]} and for {kind}. "
                    "Give each its own name, or use the same object in every term."
                )
            taken[s.name] = kind

    def _region_of(self, field: Field) -> Region:
        known = [axis.name for axis in self.domain.axes]
        if foreign := [name for name in field.names if name not in known]:
            raise ProblemError(
                f"The field {field.name} depends on {foreign[0]}, and the domain has only "
                f"{', '.join(known)}. Take the field's coordinates from domain.coords."
            )
        if field.on is None:
            return self.domain
        return embedded(self.domain, field.on, f"The field {field.name}")

    def has_exact(self, name: str) -> bool:
        return name in self._exact

    def exact_values(self, name: str, points: Mapping[str, np.ndarray]) -> np.ndarray | None:
        """The exact solution for the field `name` at `points`, if one was given."""
        return self._exact[name](points) if name in self._exact else None

    def _heading(self, style: int) -> str:
        def symbol(name: str) -> str:
            return printing.name(name, style)

        sought = [f"{symbol(n)}({', '.join(map(symbol, f.names))})" for n, f in self.fields.items()]
        sought += map(symbol, self.unknowns)
        at_most = (" <= ", r" \leq ")[style]
        ranges = [
            at_most.join(
                [printing.number(a.low, style), symbol(a.name), printing.number(a.high, style)]
            )
            + (words(" (periodic)", style) if a.periodic else "")
            for a in self.domain.axes
        ]
        start = words(f"{self.name}: find " if self.name else "Find ", style)
        return (
            start + ", ".join(sought) + words(" for ", style) + (", ", r",\; ")[style].join(ranges)
        )

    def __repr__(self) -> str:
        width = max(len(residual.name) for residual in self.residuals)
        pairs = zip(self.residuals, self.terms, strict=True)
        return "\n".join([self._heading(TEXT), *[f"  {r.name:{width}}   {t}" for r, t in pairs]])

    def _repr_latex_(self) -> str:
        lines = [self._heading(LATEX)]
        for term in self.terms:
            notes = [] if term.on is None else [placed(term.on)]
            notes += [f"({term.name})"] if term.name else []
            lines.append(r" \quad ".join([term.written(LATEX), *[words(n, LATEX) for n in notes]]))
        body = r" \\ ".join(f"& {line}" for line in lines)
        return rf"$$\begin{{aligned}} {body} \end{{aligned}}$$"


class _Rehearsal(pickle.Pickler):
    """When it is pickled, it names the user's object that cannot be. A mere copy tries none."""

    supplied: dict[str, Any]

    def persistent_id(self, value: Any) -> int | None:
        return 1 if isinstance(value, Problem) else None  # a bound method can lead back to it

    def __deepcopy__(self, memo: Any) -> None:
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        for what, value in self.supplied.items():
            try:
                self.dump(value)
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                raise pickle.PicklingError(
                    f"{what} cannot be pickled ({error}). Define it at module level, with def or "
                    "class, and bind any arguments with functools.partial."
                ) from error
        return tuple, ()


def _flattened(terms: Any) -> Iterator[Term]:
    if isinstance(terms, Term):
        yield terms
    elif isinstance(terms, list | tuple | Iterator):
        for term in terms:
            yield from _flattened(term)
    else:
        raise ProblemError(
            f"{terms!r} is not a term. A problem takes a list of Eq, Data and Minimize: write "
            "Eq(a, b) for a == b."
        )


def _with_transforms(sought: Sequence[Any]) -> list[Field | Unknown]:
    """`sought`, each once, and then the unknowns in the fields' transforms."""
    formulas = [s.formula for s in sought if isinstance(s, Field)]
    return list(dict.fromkeys([*sought, *sought_in(formulas)]))
