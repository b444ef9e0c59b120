"""Evaluation of a reference at arrays of points."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

SLACK = 1e-6  # a boundary point that was rounded to float32 still counts as inside
_BATCH = 4096  # keeps the tables of points by terms small


def at_points(
    function: Callable[..., np.ndarray], *coordinates: tuple[ArrayLike, float, float]
) -> np.ndarray:
    """Apply a function of flat arrays to coordinates, each given as (values, low, high).

    The values broadcast against each other. Beyond the limits the result is NaN.
    """
    arrays = np.broadcast_arrays(*(np.asarray(values, float) for values, _, _ in coordinates))
    points = np.stack(arrays, axis=-1)
    low, high = np.array([limits for _, *limits in coordinates]).T
    inside = (np.isfinite(points) & (points >= low - SLACK) & (points <= high + SLACK)).all(axis=-1)
    chosen = points[inside].clip(low, high)
    batches = np.array_split(chosen, 1 + len(chosen) // _BATCH)
    values = np.concatenate([function(*batch.T) for batch in batches])
    result = np.full(inside.shape, np.nan, values.dtype)
    result[inside] = values
    return result
