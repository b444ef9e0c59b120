"""Anderson's acceleration of a fixed-point iteration x ← x + f(x).

The next x is the combination of the earlier x + f whose combination of the f is shortest. For a
linear f that is GMRES.
"""

import numpy as np

#: A change of f is left out if only this share of it is new.
_DEPENDENT = 1e-8


class Anderson:
    """It remembers at most `depth` rounds."""

    def __init__(self, depth: int, size: int) -> None:
        self._changes, self._moves = np.empty((2, depth, size))
        self._count = 0
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def next(self, image: np.ndarray, measure: np.ndarray) -> np.ndarray:
        """From `image` = x + f, and f as the numbers whose length is its `measure`."""
        flat, measure = image.ravel(), measure.ravel()
        if self._last is not None:
            self._learn(flat - self._last[0], measure - self._last[1])
        self._last, known = (flat, measure), slice(self._count)
        return (flat - self._changes[known] @ measure @ self._moves[known]).reshape(image.shape)

    def _learn(self, move: np.ndarray, change: np.ndarray) -> None:
        whole, known = np.linalg.norm(change), slice(self._count)
        for _ in range(2):  # once does not leave it orthogonal
            overlaps = self._changes[known] @ change
            change = change - overlaps @ self._changes[known]
            move = move - overlaps @ self._moves[known]
        if (new := np.linalg.norm(change)) > _DEPENDENT * whole:
            self._changes[self._count], self._moves[self._count] = change / new, move / new
            self._count += 1
