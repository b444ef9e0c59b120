"""The points of each term, cell by cell."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..ansatz.pointwise import Inputs
from ..expr import normal_node
from ..geometry import Region
from ..geometry.clipping import Nodes
from ..pde.task import draw_inputs
from .equations import Equations
from .faces import Seam
from .forms import Form
from .sites import Group, Site, located
from .space import Space, grouped

#: To find the piece of another support beside a seam, look this share of the cell away from it.
_ASIDE = 1e-6
#: A region that is too small for any cell's nodes to find gets this many points of its own.
_STRAY_POINTS = 16


class Sample(NamedTuple):
    """A site, and the `shares` of its points in the mean square of their group."""

    site: Site
    shares: np.ndarray


def _spans(counts: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]


def _inputs(space: Space, nodes: Sequence[Nodes]) -> dict:
    layout = space.layout
    inputs = dict(zip(layout.coordinates, np.hstack([own.points for own in nodes]), strict=True))
    if nodes[0].normals is not None:
        normals = np.hstack([own.normals for own in nodes])  # type: ignore[misc]
        inputs |= zip(map(normal_node, layout.names), normals, strict=True)
    return inputs


def _shares(nodes: Sequence[Nodes]) -> np.ndarray:
    return np.concatenate([own.weights / own.weights.sum() for own in nodes])


def on_nodes(space: Space, form: Form, region: Region) -> Sample | None:
    """At the nodes of `region` in each cell."""
    layout, found = space.layout, []
    local = {k: p.support for k, p in enumerate(form.places) if p.args == layout.coordinates}
    is_solid = region.dimension == len(layout.axes)
    for home in np.flatnonzero(layout.clipper(region).touches(space.low, space.high)).tolist():
        cell = space.cells[home]
        for sides, nodes in space.nodes(region, cell).items():
            own = {p.support: space.numbers[p] for p in space.held[home] if p.sides == sides}
            for piece in (space.pieces[k] for k in own.values()):
                nodes = piece.nodes if layout.supports[piece.support].region == region else nodes
            pieces = [own.get(support, -1) if is_solid else -1 for support in local.values()]
            found.append((home, nodes, (region, cell, sides), pieces))
    if not is_solid and local and found:
        # A wall that lies on a cut is in the cells on both sides, and belongs to one.
        inputs = _inputs(space, [own[1] for own in found])
        spans = _spans([len(own[1].weights) for own in found])
        homes = np.array(space.homes)[
            [
                space.finder(s).locate(np.array([inputs[x] for x in layout.coordinates]))
                for s in local.values()
            ]
        ]
        found = [
            own for own, span in zip(found, spans, strict=True) if (homes[:, span] == own[0]).any()
        ]
    if not found:
        return None
    cells, all_nodes, keys, pieces_by_cell = zip(*found, strict=True)
    counts = [len(own.weights) for own in all_nodes]
    groups = list(map(Group, _spans(counts), cells, all_nodes, keys))
    known = {
        k: np.repeat(own, counts)
        for k, own in zip(local, np.transpose(pieces_by_cell), strict=True)
    }
    return Sample(Site(space, form, _inputs(space, all_nodes), groups, known), _shares(all_nodes))


def at_points(space: Space, form: Form, inputs: Inputs, count: int, level: int = 0) -> Site:
    """At given points, which it sorts by their cells."""
    pieces = located(space, form, inputs, count)
    homes = np.max([np.zeros(count, int), *[np.array(space.homes)[own] for own in pieces]], axis=0)
    labels, places = zip(*grouped(homes), strict=True)
    order = np.concatenate(places)
    groups = list(map(Group, _spans(list(map(len, places))), labels))
    inputs = {x: v[order] for x, v in inputs.items()}
    known = {k: v[order] for k, v in enumerate(pieces)}
    return Site(space, form, inputs, groups, known, level)


def of_terms(space: Space, equations: Equations) -> list[Sample]:
    """One for each of the equations' `rows`."""
    samples = []
    for terms, _, form in equations.rows:
        region = terms[0].region
        sample = on_nodes(space, form, region) if region and region.dimension else None
        if sample is None:
            inputs, count = draw_inputs(terms[0], _STRAY_POINTS, np.random.default_rng(0))
            shares = np.full(count, 1 / count if terms[0].columns else 1.0)
            sample = Sample(at_points(space, form, inputs, count), shares)
        samples.append(sample)
    return samples


def of_ties(space: Space, equations: Equations) -> list[Sample]:
    return [Sample(at_points(space, form, {}, 1), np.ones(1)) for form in equations.ties]


def on_pieces(space: Space, form: Form, support: int) -> Sample:
    """At the nodes of a support's own pieces, with shares that are those of the whole support."""
    numbers = [k for k, piece in enumerate(space.pieces) if piece.support == support]
    nodes = [space.pieces[k].nodes for k in numbers]
    counts = [len(own.weights) for own in nodes]
    weights = np.concatenate([own.weights for own in nodes])
    groups = [Group(span, 0, own, "own") for span, own in zip(_spans(counts), nodes, strict=True)]
    site = Site(space, form, _inputs(space, nodes), groups, {0: np.repeat(numbers, counts)})
    return Sample(site, weights / weights.sum())


def of_seams(space: Space, equations: Equations, seams: Sequence[Seam]) -> list[Sample]:
    """One for each support that has seams."""
    samples = []
    for support in sorted({space.pieces[seam.first].support for seam in seams}):
        if (form := equations.seam(support)) is None:
            continue
        own = [seam for seam in seams if space.pieces[seam.first].support == support]
        nodes = [seam.nodes for seam in own]
        counts, inputs = [len(x.weights) for x in nodes], _inputs(space, nodes)
        points, normals = (np.hstack([x[k] for x in nodes]) for k in (0, 2))  # type: ignore[misc]
        inputs |= zip(equations.beyond, points, strict=True)
        pairs = np.repeat([seam[:2] for seam in own], counts, axis=0).T
        sides, known = np.array([piece.sides for piece in space.pieces if piece.sides], float), {}
        for side, pieces in enumerate(pairs):
            inputs |= zip(equations.sides[side], sides[pieces].T, strict=True)
            aside = points + (2 * side - 1) * _ASIDE * normals * space.halves[pieces].T
            for k, place in enumerate(form.places):
                if place.args == (space.layout.coordinates, equations.beyond)[side]:
                    known[k] = (
                        pieces
                        if place.support == support
                        else space.finder(place.support).locate(aside)
                    )
        own_keys = [object() for _ in own]
        groups = list(
            map(Group, _spans(counts), [space.homes[seam.first] for seam in own], nodes, own_keys)
        )
        samples.append(Sample(Site(space, form, inputs, groups, known), _shares(nodes)))
    return samples
