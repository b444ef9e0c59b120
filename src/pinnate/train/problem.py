"""The public `Problem`: the statement that `pde` checks, and its picture."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import pde
from ..geometry import Region
from .quantities import measured_places

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Problem(pde.Problem):
    __doc__ = pde.Problem.__doc__

    def plot(self, ax: Any = None) -> Figure:
        """A figure of the domain, of points on which each term holds, and of their normals.

        Look at it before training, to see that each condition is where it was meant to be.

        >>> import pinnate as pn
        >>> figure = pn.problems.get("poisson_holes").plot()
        >>> len(figure.axes[0].get_legend().texts)
        3
        """
        from ..plot.setting import Cloud, draw_setting

        clouds = []
        for seed, term in enumerate(self.residuals):
            if term.region is not None:
                is_interior = term.region.dimension == len(self.domain.axes)
                drawn = term.region.draw(self._count(term.region), np.random.default_rng(seed))
                clouds.append(Cloud(term.name, drawn.points, drawn.normals, is_interior))
            elif points := measured_places(term, self.domain.axes):
                clouds.append(Cloud(term.name, points, None, False))
        return draw_setting(self.domain, clouds, ax, self.name or "")

    def _count(self, region: Region) -> int:
        """How many points to show, so that regions of one dimension get about the same density."""
        regions = [term.region for term in self.residuals if term.region is not None]
        alike = {r for r in regions if r.dimension == region.dimension}
        most = 80 if region.dimension < 2 else 500 if region.dimension == len(region.axes) else 240
        return max(round(most * region.measure / sum(r.measure for r in alike)), most // 3)
