"""Choose the panels that show some quantities, and lay them out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..errors import ProblemError
from .panels import Sampled, draw_curves, draw_map, sample, true_shape
from .quantity import Choices, Quantity, View, free_axes, spread, views
from .style import Scale, add_colour_bar, colour_scale, new_figure

#: In inches: the height of a panel's axes, and the room for labels beside and below them.
_HEIGHT, _BESIDE, _BELOW = 2.6, 1.9, 0.75


class Panel(NamedTuple):
    """How to draw on some axes, and the width over height that they should have."""

    draw: Callable[[Axes], None]
    shape: float = 1.4
    #: Whether it takes the whole width if it has a row to itself.
    stretches: bool = False


def quantity_panels(quantity: Quantity, choices: Choices, alone: bool = False) -> list[Panel]:
    """Curves, or a map for each slice. If the quantity must be `alone`, the chief one of these."""
    found = views(quantity, choices)
    if not found:
        return []
    if len(found[0].free) == 1:
        return [_curves(quantity, found)]
    found = [found[len(found) // 2]] if alone else found
    count = (50000 if quantity.kind != "size" else 20000) // len(found)
    slices = [sample(quantity, view, count) for view in found]
    scale = scale_of(quantity, slices)
    shape = true_shape(quantity.region, found[0]) or 1.4
    panels = [Panel(partial(draw_map, quantity, one, scale), shape) for one in slices[:-1]]
    panels.append(Panel(partial(draw_barred, quantity, slices[-1], scale), shape))
    if len(found) == 1 and not found[0].is_spatial and not alone and quantity.kind == "scalar":
        across = free_axes(quantity, choices)[1]
        cuts = [found[0].at(across.name, x) for x in spread(quantity.region, across, 5)]
        panels.append(_curves(quantity, cuts))
    return panels


def scale_of(quantity: Quantity, slices: Sequence[Sampled]) -> Scale:
    values = np.concatenate([one.values for one in slices])
    return colour_scale(quantity.kind, values, 41 if slices[0].view.is_spatial else 97)


def draw_barred(quantity: Quantity, sampled: Sampled, scale: Scale, ax: Axes) -> None:
    draw_map(quantity, sampled, scale, ax)
    add_colour_bar(ax, scale, quantity.label, quantity.kind)


def _curves(quantity: Quantity, found: Sequence[View]) -> Panel:
    return Panel(partial(draw_curves, quantity, [sample(quantity, view, 0) for view in found]))


def draw_quantities(
    quantities: Sequence[Quantity],
    choices: Choices,
    ax: Any = None,
    title: str = "",
    extra: Sequence[Panel] = (),
) -> Figure:
    """A figure with a row or a panel for each quantity, or the user's `ax`: one for each panel."""
    if len(quantities) > 1:  # a field of t alone is no reason to refuse plot(t=0.5)
        quantities = [q for q in quantities if free_axes(q, choices)] or quantities
    groups = [quantity_panels(q, choices, alone=ax is not None) for q in quantities]
    groups = [group for group in [*groups, *[[panel] for panel in extra]] if group]
    if not groups:
        place = ", ".join(f"{name} = {x}" for name, x in choices.items())
        raise ProblemError(f"Nothing that was to be drawn lives at {place}. Choose another place.")
    if ax is None:
        return arranged(groups, title)
    panels, given = [panel for (panel,) in groups], own_axes(ax)
    overlays = len(given) == 1 and all(len(free_axes(q, choices)) == 1 for q in quantities)
    if len(given) != len(panels) and not overlays:
        raise ProblemError(
            f"This picture has {len(panels)} panels, and ax= gives {len(given)}. Give a list of "
            f"{len(panels)} axes, or choose one real quantity, as in plot('u', ax=ax) or "
            "plot(abs(h), ax=ax)."
        )
    for panel, axes in zip(panels, given * len(panels), strict=False):
        panel.draw(axes)
    if len(given) < len(panels):
        given[0].set_ylabel("")
        given[0].legend(frameon=False)
    return figure_of(given[0])


def own_axes(ax: Any) -> list[Axes]:
    given = list(np.ravel(np.asarray(ax, object)))
    if not given or not all(isinstance(axes, Axes) for axes in given):
        raise ProblemError(f"ax takes Matplotlib axes, as from plt.subplots(), not {ax!r}.")
    return given


def figure_of(ax: Axes) -> Figure:
    """The whole figure, also for axes in a subfigure."""
    return ax.figure.figure


def arranged(groups: Sequence[Sequence[Panel]], title: str = "") -> Figure:
    """A grid of panels. A group of several has rows to itself, and single panels share them."""
    if sum(map(len, groups)) <= 3:
        groups = [[panel] for group in groups for panel in group]
    singles = [group[0] for group in groups if len(group) == 1]
    shape = max(panel.shape for group in groups for panel in group)
    most = max(len(group) for group in groups)
    count = most if most > 1 else len(singles)
    columns = min(count, 1 if shape > 3 else 2 if count == 4 or shape > 1.8 else 3)
    runs = [group for group in groups if len(group) > 1] + [singles]
    rows = [run[k : k + columns] for run in runs for k in range(0, len(run), columns)]
    height = _HEIGHT * (1.25 if len(rows) == columns == 1 else 1) / math.sqrt(max(shape / 1.4, 1))
    figure = new_figure(
        columns * (height * shape + _BESIDE), len(rows) * (height + _BELOW) + 0.3 * bool(title)
    )
    grid = figure.add_gridspec(len(rows), columns)
    for i, row in enumerate(rows):
        for j, panel in enumerate(row):
            cell = grid[i, :] if panel.stretches and len(row) == 1 else grid[i, j]
            panel.draw(figure.add_subplot(cell))
    if title:
        figure.suptitle(title)
    return figure
