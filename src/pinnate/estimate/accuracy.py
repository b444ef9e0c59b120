"""What an estimate says of one field or unknown."""

import math
from typing import NamedTuple

#: A field is zero if it is within this many estimated errors of it, and below this share of the
#: size that was expected. Above the last share, it is not zero to many digits.
_ZERO_ERRORS, _ZERO_SHARE, _FAINT_SHARE = 30, 1e-4, 1e-7
#: That the terms let a field move matters once it can move by this share of itself.
_MOST_PLAY = 1e-2


class Accuracy(NamedTuple):
    """Root mean squares for one field or unknown.

    `size` is what it was expected to vary by, and `play` how far the terms let it move.
    """

    error: float
    norm: float
    size: float
    play: float

    @property
    def is_zero(self) -> bool:
        """Whether the field cannot be told from zero."""
        return self.norm <= min(_ZERO_ERRORS * self.error + self.play, _ZERO_SHARE * self.size)

    @property
    def is_faint(self) -> bool:
        """Whether it is zero as far as can be told, and yet not to many digits."""
        return self.is_zero and self.norm > _FAINT_SHARE * self.size

    @property
    def reference(self) -> float:
        """What its error is relative to."""
        return self.size if self.is_zero else self.norm

    @property
    def relative(self) -> float:
        relative = self.error / (self.reference or 1e-300)
        return relative if math.isfinite(relative) else math.inf

    @property
    def is_loose(self) -> bool:
        return self.play > _MOST_PLAY * self.reference

    @property
    def reported(self) -> float:
        """The relative error; for a field that is zero, the error itself."""
        if self.is_loose:
            return max(self.relative, min(self.play / self.reference, 1.0))
        return self.error if self.is_zero else self.relative
