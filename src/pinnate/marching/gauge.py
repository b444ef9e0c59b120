"""The sizes of the fields on the cells of a march, straight from the weights."""

from collections.abc import Mapping

import numpy as np

from ..ansatz.scaling import Scale
from ..cells.fields import SPIKE
from ..cells.space import Space

#: A field that hardly varies is judged against this share of what the others suggest, or of its own
#: size.
_LEAST_OF_OTHERS, _LEAST_OF_NORM = 1e-3, 1e-9


class Gauge:
    """A `Yardstick`. A field is its scale's offset plus its scale's size times an output."""

    def __init__(self, space: Space, scales: Mapping[str, Scale]) -> None:
        self.space, supports, names = space, space.layout.supports, list(space.layout.task.fields)
        parts = [part for own in supports for part in own.parts]
        self.firsts = np.cumsum([0, *[len(own.parts) for own in supports]]).tolist()
        #: The field of each part, and the scale of each field.
        self.fields = np.array([names.index(name) for name, _ in parts])
        self.units = np.array([scales[name].size for name in names])
        self.references = self.units[self.fields]
        homes = np.array([piece.support for piece in space.pieces])
        volumes = np.array([piece.volume for piece in space.pieces])
        self.shares = volumes / np.bincount(homes, volumes)[homes]
        self.gains = np.zeros((len(space.pieces), len(parts)))
        #: By weight and field, 1 if the weight is that field's.
        self.members = np.zeros((space.size, len(names)))
        self._factors, self._offsets = np.zeros((2, space.size))
        offsets = np.array([scales[name].offset[k] / scales[name].size for name, k in parts])
        for k, piece in enumerate(space.pieces):
            own, span = self.parts(piece.support), np.arange(*space.starts[k : k + 2])
            self.gains[k, own] = self.references[own]
            self.members[span, np.repeat(self.fields[own], piece.count)] = 1.0
            space.weights(self._factors, k)[:] = np.sqrt(self.shares[k]) * self.gains[k, own, None]
            space.weights(self._offsets, k)[:, 0] = offsets[own]
        self._plain = self.gains, self._factors
        self._cut = [(k, p.root.T) for k, p in enumerate(space.pieces) if p.root is not None]

    def parts(self, support: int) -> slice:
        return slice(self.firsts[support], self.firsts[support + 1])

    def fade(self, stages: np.ndarray, is_singular: np.ndarray) -> None:
        """Let such a field count for less where it spikes, as a pressure does at a corner."""
        self.gains, self._factors = self._plain
        if is_singular.any():
            counts = [piece.count for piece in self.space.pieces for _ in range(piece.parts)]
            squares = np.zeros_like(self.gains)
            whole = (self.whitened(stages) ** 2).mean(0)[: self.space.starts[-2]]
            squares[self.gains > 0] = np.add.reduceat(whole, np.cumsum([0, *counts[:-1]]))
            sizes = np.sqrt(squares / self.shares[:, None]) + 1e-300
            shares = np.where(
                is_singular[self.fields], np.minimum(SPIKE * self.shares @ sizes / sizes, 1), 1
            )
            by_weight = np.append(
                np.repeat(shares[self.gains > 0], counts), np.ones(self.space.sizes[-1])
            )
            self.gains, self._factors = self.gains * shares, self._factors * by_weight

    def whitened(self, weights: np.ndarray) -> np.ndarray:
        """Numbers whose squares add up to each field's mean square."""
        whitened = np.ascontiguousarray(weights * self._factors)
        for k, root in self._cut:
            own = self.space.weights(whitened, k)
            own[:] = (own.reshape(-1, len(root)) @ root).reshape(own.shape)
        return whitened

    def sizes(self, weights: np.ndarray) -> np.ndarray:
        """By field, the root mean square of what the weights add to it."""
        return np.sqrt(self.whitened(weights) ** 2 @ self.members)

    def norms(self, weights: np.ndarray) -> np.ndarray:
        return self.sizes(weights + self._offsets)

    def variations(self, stages: np.ndarray) -> np.ndarray:
        """By field, what errors are relative to: its size about zero or its offset, if smaller."""
        norms = self.norms(stages).max(0)
        own = np.minimum(self.sizes(stages).max(0), norms)
        others = _LEAST_OF_OTHERS * (own / self.units).max() * self.units
        return np.max([own, others, _LEAST_OF_NORM * norms], 0)

    def by_field(self, parts: np.ndarray) -> np.ndarray:
        """The lengths of figures by part."""
        return np.sqrt(np.bincount(self.fields, parts**2))

    def judge_by(self, sizes: np.ndarray) -> None:
        """Take the `references` from these sizes by field. One that is 0 goes by its scale."""
        self.references = np.where(sizes > 0, sizes, self.units)[self.fields]

    def overall(self) -> list[np.ndarray]:
        """For each support, the references of its outputs."""
        return np.split(self.references / self.units[self.fields], self.firsts[1:-1])
