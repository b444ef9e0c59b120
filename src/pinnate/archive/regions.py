"""A region as the public steps that built it, and back. docs/saving.md lists the records."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import FormatError
from ..geometry import Ball, Box, Domain, Polygon, Region, Sweep, Time
from ..graph import Node

Record = dict[str, Any]

#: Each entry takes the record, and then the regions that it names.
_STEPS: dict[str, Callable[..., Region]] = {
    "box": lambda r: Box(r["coordinates"], periodic=r["periodic"], name=r["name"]),
    "ball": lambda r: Ball(r["coordinates"], radius=r["radius"], name=r["name"]),
    "polygon": lambda r: Polygon(r["coordinates"], name=r["name"]),
    "time": lambda r: Time(r["coordinates"]),
    "sweep": lambda r: Sweep(r["coordinates"], log=r["log"]),
    "union": lambda r, a, b: operator.or_(a, b),
    "difference": lambda r, a, b: operator.sub(a, b),
    "intersection": lambda r, a, b: operator.and_(a, b),
    "product": lambda r, a, b: operator.mul(a, b),
    "boundary": lambda r, domain: domain.boundary,
    "named": lambda r, boundary: boundary[r["name"]],
    "at": lambda r, region: region.at(r["values"]),
    "where": lambda r, region: region.satisfying(r["condition"], str(r["text"])),
    "embed": lambda r, domain, region: Domain.embed(domain, region),
}


def region_record(
    region: Region, number_of_region: Callable[[Region], int], number_of_node: Callable[[Node], int]
) -> Record:
    step, operands, options = region.origin
    if step not in _STEPS:
        raise FormatError(
            f"The region '{region}' cannot be archived. Build it from shapes, with boundary, at, "
            "where and the operators."
        )
    plain = {k: number_of_node(x) if isinstance(x, Node) else x for k, x in options.items()}
    return {"op": step, "args": list(map(number_of_region, operands)), **plain}


def region_from(
    record: Record,
    region: Callable[[Any], Region],
    condition: Callable[[Any], Node],
    spend: Callable[[int], None],
) -> Region:
    """Repeat one step, through the checks that a user's call meets.

    `spend` is told beforehand roughly how large the result is: its parts times its coordinates,
    and its label.
    """
    step, operands = record["op"], [region(number) for number in record["args"]]
    if step not in _STEPS:
        raise ValueError(f"the operation {str(step)[:30]!r} is unknown")
    if operands:
        counts = [len(r._patches) + len(r._rim) for r in operands]
        parts = np.prod(counts, dtype=float) if step == "product" else sum(counts)
        spend(sum(int(parts) * len(r.axes) + len(str(r)) // 4 for r in operands))
    else:
        numbers = sum(np.size(x) for x in record["coordinates"].values())
        spend(numbers * max(len(record["coordinates"]), 50))
    if step == "where":
        record = {**record, "condition": condition(record["condition"])}
    return _STEPS[step](record, *operands)
