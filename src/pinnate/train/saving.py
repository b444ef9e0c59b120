"""The records of a solution in an archive, as docs/saving.md specifies them.

Every key is spelled out here, so that no change to a class can change the format.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from .. import graph as g
from ..expr import coordinate_node, normal_node
from ..geometry import Domain, Region
from ..io.graphs import GraphReader, GraphWriter
from ..io.operations import Record
from ..io.records import by_name, column, entries, entry, optional, require
from ..pde import Field, Residual, Unknown, restore_field, unknown_node
from ..pde.lower.task import Task
from ..pde.lower.trial import Function, Perceptron, Trial
from .report import History, Report
from .subject import Formula, Subject, Tabulated
from .windows import Piece, time_axis

_TABLES = ("residuals", "estimated_error", "relative_l2", "max_error", "unknowns", "stderr")


class Contents(NamedTuple):
    subject: Subject
    pieces: Sequence[Piece]
    report: Report
    history: History


def document_of(contents: Contents) -> dict[str, Any]:
    """An exact field is left out unless it is a `Formula` or `Tabulated`."""
    subject, pieces, report, history = contents
    trials = [trial for piece in pieces for trial in (piece.trial, piece.trained)]
    writer = GraphWriter({w: x for trial in trials for w, x in trial.weights.items()})
    return {
        "report": {
            **{key: getattr(report, key) for key in ("verdict", "stop_reason", "backend", "notes")},
            "steps": int(report.steps),
            "seconds": float(report.seconds),
            **{key: {n: float(x) for n, x in getattr(report, key).items()} for key in _TABLES},
        },
        "history": {k: getattr(history, k) for k in ("step", "seconds", "loss", "terms", "errors")},
        "problem": _problem_record(subject, writer),
        "windows": [_piece_record(piece, writer) for piece in pieces],
        **writer.tables(),
    }


def contents_of(document: Record) -> Contents:
    reader = GraphReader(document)
    subject = _subject(entry(document, "problem", dict), reader)
    pieces = _pieces(entries(document, "windows", dict), subject.task, reader)
    report = _report(entry(document, "report", dict), subject.task)
    return Contents(subject, pieces, report, _history(entry(document, "history", dict)))


def trial_record(trial: Trial) -> dict[str, Any]:
    """A trial by itself, as a tree that an archive can hold."""
    writer = GraphWriter(trial.weights)
    return _trial_record(trial, writer) | writer.tables()


def trial_from(record: Record) -> Trial:
    """The trial of a `trial_record`, with its weights in the same order. Call it in `reading`."""
    return _trial(record, GraphReader(record))


def _report(record: Record, task: Task) -> Report:
    tables = {key: by_name(record, key, float) for key in _TABLES}
    report = Report(
        verdict=entry(record, "verdict", str),
        stop_reason=entry(record, "stop_reason", str),
        steps=entry(record, "steps", int),
        seconds=entry(record, "seconds", float),
        backend=entry(record, "backend", str),
        notes=tuple(entries(record, "notes", str)),
        **tables,
    )
    require(report.verdict in ("converged", "doubtful", "failed"), "the verdict is unknown")
    is_whole = report.unknowns.keys() == report.stderr.keys() == task.unknowns.keys()
    require(
        is_whole and report.relative_l2.keys() == report.max_error.keys(), "the report has gaps"
    )
    return report


def _history(record: Record) -> History:
    step = column(record["step"], "step", kinds="iu")

    def table(key: str) -> dict[str, np.ndarray]:
        return {name: column(x, key, len(step)) for name, x in entry(record, key, dict).items()}

    seconds, loss = (column(record[key], key, len(step)) for key in ("seconds", "loss"))
    return History(step, seconds, loss, table("terms"), table("errors"))


def _problem_record(subject: Subject, writer: GraphWriter) -> Record:
    def exact(name: str) -> Record | None:
        known = subject.exact.get(name)
        if isinstance(known, Tabulated):
            return {"points": known.points, "values": known.values}
        return {"parts": writer.nodes(known.parts)} if isinstance(known, Formula) else None

    task = subject.task
    return {
        "name": subject.name,
        "domain": writer.region(task.domain),
        "fields": {
            name: {
                "coordinates": field.names,
                "complex": field.complex,
                "positive": field.positive,
                "region": None if field.on is None else writer.region(task.regions[name]),
                "exact": exact(name),
            }
            for name, field in task.fields.items()
        },
        "unknowns": {
            name: {"guess": unknown.guess, "positive": unknown.positive}
            for name, unknown in task.unknowns.items()
        },
        "terms": [
            {
                "name": term.name,
                "kind": term.kind,
                "rows": writer.nodes(term.rows),
                "region": None if term.region is None else writer.region(term.region),
                "data": [{"node": writer.node(n), "values": x} for n, x in term.columns.items()],
                "has_sigma": bool(term.has_sigma),
                "weight": float(term.weight),
                "points": term.points and int(term.points),
            }
            for term in task.residuals
        ],
    }


def _part_of(domain: Region, record: Record, reader: GraphReader) -> Region | None:
    if (number := optional(record, "region", int)) is None:
        return None
    region = reader.region(number)
    require(region.axes == domain.axes and not region.is_empty, "a region does not fit the domain")
    return region


def _subject(record: Record, reader: GraphReader) -> Subject:
    domain = reader.region(record["domain"])
    require(isinstance(domain, Domain), "the domain does not fill its space")
    axes = {axis.name: axis for axis in domain.axes}
    regions, exact = {}, {}
    for name, own in by_name(record, "fields", dict).items():
        own_axes = [axes[n] for n in entries(own, "coordinates", str)]
        field = restore_field(name, own_axes, entry(own, "complex", bool), domain.axes)
        field.positive, field.on = entry(own, "positive", bool), _part_of(domain, own, reader)
        reader.fields[name], regions[name] = field, domain if field.on is None else field.on
        if (known := optional(own, "exact", dict)) is not None:
            exact[name] = _exact(known, field, reader)
    unknowns = {
        name: Unknown(name, entry(own, "guess", float), entry(own, "positive", bool))
        for name, own in by_name(record, "unknowns", dict).items()
    }
    names = [*axes, *reader.fields, *unknowns]
    require(len(set(names)) == len(names) > len(axes), "a name is used twice, or nothing is sought")
    terms = tuple(_term(own, domain, unknowns, reader) for own in entries(record, "terms", dict))
    task = Task(domain, reader.fields, regions, unknowns, terms)
    return Subject(optional(record, "name", str), task, exact)


def _exact(record: Record, field: Field, reader: GraphReader) -> Formula | Tabulated:
    if "parts" in record:
        parts = reader.scalars(record, "parts", set(map(coordinate_node, field.names)))
        require(len(parts) in (1, 2), "an exact field should have one part or two")
        return Formula(parts)
    values = column(record["values"], "values", kinds="fc")
    points = {n: column(entry(record, "points", dict)[n], n, len(values)) for n in field.names}
    require(np.isfinite(list(points.values())).all(), "an exact field is at impossible points")
    return Tabulated(field.name, field.axes, points, values)


def _term(
    record: Record, domain: Region, unknowns: Mapping[str, Unknown], reader: GraphReader
) -> Residual:
    kind: Any = entry(record, "kind", str)
    require(kind in ("equation", "data", "minimize"), "the kind of a term is unknown")
    region, data = _part_of(domain, record, reader), entries(record, "data", dict)
    columns = {reader.node(c["node"]): column(c["values"], "values") for c in data}
    require(len({len(x) for x in columns.values()}) <= 1, "the columns of a term differ in length")
    require(all(n.op == "var" and not n.shape for n in columns), "a column is not for a symbol")
    inputs = {*map(unknown_node, unknowns)}
    if region is None:
        inputs.update(columns)
    else:
        inputs.update(coordinate_node(axis.name) for axis in region.axes)
        inputs.update(normal_node(a.name) for a in region.axes if region.has_normal)
    rows = reader.scalars(record, "rows", inputs, with_fields=True)
    require(rows, "a term has no rows")
    return Residual(
        entry(record, "name", str),
        kind,
        rows,
        region,
        columns,
        entry(record, "has_sigma", bool),
        entry(record, "weight", float),
        optional(record, "points", int),
    )


def _trial_record(trial: Trial, writer: GraphWriter) -> dict[str, Any]:
    return {
        "weights": writer.nodes(trial.weights),
        "fields": {
            name: {
                "coordinates": list(function.names),
                "parts": writer.nodes(function.parts),
                "untransformed": writer.nodes(function.inner),
                "scale": float(function.size),
            }
            for name, function in trial.fields.items()
        },
        "unknowns": {name: writer.nodes([node]) for name, node in trial.unknowns.items()},
        "networks": [
            {
                "activation": network.activation,
                "inputs": writer.nodes(network.inputs),
                "outputs": writer.nodes(network.outputs),
                "weights": writer.nodes(network.weights),
                "may_grow": bool(network.grows),
            }
            for network in trial.perceptrons
        ],
    }


def _trial(record: Record, reader: GraphReader) -> Trial:
    listed = [reader.node(number) for number in entry(record, "weights", list)]
    require(all(w in reader.weights for w in listed), "'weights' lists another operation")
    weights = {w: reader.weights[w] for w in listed}
    unknowns = {}
    for name in entry(record, "unknowns", dict):
        (unknowns[name],) = reader.scalars(record["unknowns"], name, weights)
    fields, coordinates = {}, set[g.Node]()
    for name, own in by_name(record, "fields", dict).items():
        names, size = tuple(entries(own, "coordinates", str)), entry(own, "scale", float)
        require(isfinite(size) and size >= 0, "the scale of a field is impossible")
        coordinates.update(map(coordinate_node, names))
        inputs = {*weights, *map(coordinate_node, names), *map(unknown_node, unknowns)}
        parts, inner = (reader.scalars(own, key, inputs) for key in ("parts", "untransformed"))
        require(len(parts) == len(inner) in (1, 2), "a field should have one part or two")
        fields[name] = Function(names, parts, inner, size)
    # These only let a network grow, so one of a kind that came later can be done without.
    known = [n for n in record.get("networks") or [] if n["activation"] in ("tanh", "sin")]
    networks = [_network(own, weights, coordinates, reader) for own in known]
    return Trial(fields, unknowns, weights, tuple(networks))


def _network(
    record: Record, weights: Mapping[g.Node, Any], coordinates: set[g.Node], reader: GraphReader
) -> Perceptron:
    inputs = reader.scalars(record, "inputs", coordinates)
    outputs = reader.scalars(record, "outputs", {*coordinates, *weights})
    own = tuple(map(reader.node, entry(record, "weights", list)))
    widths = [len(inputs), *[bias.size for bias in own[1:-1:2]], len(outputs)]
    shapes = [shape for m, n in pairwise(widths) for shape in ((m, n), (n,))]
    fits = [w.shape for w in own] == shapes and all(w in weights for w in own) and all(widths)
    require(fits, "the weights of a network do not fit its layers")
    return Perceptron(record["activation"], inputs, outputs, own, entry(record, "may_grow", bool))


def _piece_record(piece: Piece, writer: GraphWriter) -> Record:
    record = {"end": float(piece.end), **_trial_record(piece.trial, writer)}
    if piece.uncorrected:
        record["uncorrected"] = _trial_record(piece.uncorrected, writer)
    return record


def _piece(record: Record, reader: GraphReader) -> Piece:
    earlier = entry(record, "uncorrected", dict) if "uncorrected" in record else None
    uncorrected = None if earlier is None else _trial(earlier, reader)
    return Piece(entry(record, "end", float), _trial(record, reader), uncorrected)


def _pieces(records: Sequence[Record], task: Task, reader: GraphReader) -> list[Piece]:
    pieces = [_piece(record, reader) for record in records]
    ends = [-inf, *[piece.end for piece in pieces]]
    require(ends[-1] == inf and all(a < b for a, b in pairwise(ends)), "the windows are disordered")
    may_be_cut = time_axis(task.domain.axes) and not task.unknowns
    require(len(pieces) == 1 or may_be_cut, "this problem cannot have windows")
    wanted = {name: (field.names, 1 + field.complex) for name, field in task.fields.items()}
    for trial in (trial for piece in pieces for trial in (piece.trial, piece.trained)):
        found = {name: (f.names, len(f.parts)) for name, f in trial.fields.items()}
        is_whole = found == wanted and trial.unknowns.keys() == task.unknowns.keys()
        require(is_whole, "a window does not match the problem's fields and unknowns")
    return pieces
