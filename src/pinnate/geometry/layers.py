"""A region as intervals of one coordinate, times regions of the others."""

from collections.abc import Iterable
from dataclasses import replace

from .domain import Domain
from .normals import Flat
from .patch import Patch
from .region import Region

Span = tuple[float, float]


def is_layered(region: Region, name: str) -> bool:
    """Whether no edge of the region moves with the coordinate."""
    return not any(name in test.names for patch in region._patches for test in patch.filters)


def _without(patch: Patch, name: str) -> Patch:
    is_along = isinstance(patch.normal, Flat) and name in patch.normal.names
    charts = tuple(chart for chart in patch.charts if name not in chart.names)
    return replace(patch, charts=charts, normal=None if is_along else patch.normal)


def _lasting(patches: Iterable[Patch], name: str) -> list[Patch]:
    """Those that extend along the coordinate, without it."""
    kept = [p for p in patches if all(chart.dimension for chart in p.reading([name]))]
    return list(dict.fromkeys(_without(patch, name) for patch in kept))


def layers(region: Region, name: str) -> dict[Region, list[Span]]:
    """Regions of the other coordinates, each with the spans of `name` over which it holds."""
    axes = [axis for axis in region.axes if axis.name != name]
    tolerance = {axis.name: region._tolerance[axis.name] for axis in axes}
    spans: dict[Patch, list[Span]] = {}
    for patch in region._patches:
        spans.setdefault(_without(patch, name), []).append(patch.bounds[name])
    alike: dict[tuple[Span, ...], list[Patch]] = {}
    for patch, own in spans.items():
        alike.setdefault(tuple(own), []).append(patch)
    rim = _lasting(region._rim, name)
    return {Region(axes, tolerance, own, str(region), rim): list(k) for k, own in alike.items()}


def section(domain: Region, name: str) -> Domain:
    """A layered domain without the coordinate."""
    (own,) = layers(domain, name)
    return Domain(own.axes, own._tolerance, own._patches, str(own), own._rim, {})
