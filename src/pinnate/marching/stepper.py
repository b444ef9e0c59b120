"""Where a march stands, and what solves its next window."""

from typing import NamedTuple, Protocol

import numpy as np

from ..ansatz.ansatz import Cell
from ..cells.atlas import Atlas
from ..cells.linearization import Cost
from .memory import Past
from .radau import Step


class Front(NamedTuple):
    """The weights and their derivatives at `time`, as the `state` of a `Step`, on `cells`.

    `past` has the last window, or all of them if the terms read the past. By field, `peaks` are the
    largest sizes so far. A field that starts at zero or at a singularity has no size to be accurate
    to. So until `hints_until` it goes by `hints`, its sizes in the longest window that was tried.
    """

    time: float
    state: np.ndarray
    cells: tuple[Cell, ...]
    past: Past
    peaks: np.ndarray
    hints: np.ndarray
    hints_until: float
    #: That of the next window; 0 leaves it open.
    length: float = 0.0
    #: The most that it may be, after an iteration has failed.
    longest: float = np.inf
    #: The length that would have been right for the last window; 0 if that is not known.
    ideal: float = 0.0
    #: How many attempts in a row were too long, or were made on cells that were too coarse.
    failures: int = 0
    retilings: int = 0
    is_stuck: bool = False
    #: Without space, what rounding has grown to, in the form of the state.
    drift: np.ndarray | None = None
    #: By field, whether the terms have left it free in any window.
    is_free: tuple[bool, ...] = ()
    #: In space, whether the solution is singular at the last jump.
    is_rough: bool = False
    #: In space, how many times too large an error may be that finer cells did not cure.
    excuse: float = 1.0
    #: The windows until coarser cells are next looked for, and between two such looks.
    wait: int = 2
    patience: int = 2


class Demand(NamedTuple):
    """The relative error that a window may make, and the most that an attempt may `cost`.

    The window ends at this `age` since the last jump, as a share of the time between jumps.
    """

    tolerance: float
    cost: Cost
    age: float = 1.0
    #: Whether it starts at that jump.
    is_fresh: bool = False


class Attempt(NamedTuple):
    """A solved window. `lateness` is its error in time, over what it may be.

    The rest are root mean squares by field: of its error and of itself in its own units, and of
    what the stepper takes for its size. If the terms do not pin a field down, it `is_free`.
    """

    increments: np.ndarray
    lateness: float
    errors: np.ndarray
    norms: np.ndarray
    sizes: np.ndarray
    is_free: np.ndarray | None = None
    #: Whether the solution is singular at its start.
    is_rough: bool = False


class Stepper(Protocol):
    @property
    def work(self) -> float:
        """The operations that it has spent."""

    @property
    def backend(self) -> str: ...

    def begun(self, demand: Demand) -> tuple[np.ndarray, tuple[Cell, ...]]:
        """The first state, and its cells."""

    def orders(self, front: Front) -> np.ndarray:
        """Those of a `Step`."""

    def sizes(self, front: Front, weights: np.ndarray) -> np.ndarray:
        """The root mean square of each field, along the last axis."""

    def attempt(
        self, front: Front, step: Step, guess: np.ndarray, demand: Demand
    ) -> Attempt | None:
        """None if the iteration from the increments `guess` finds no solution."""

    def amended(self, front: Front, demand: Demand) -> Front | None:
        """The front on finer cells, if the last attempt must be made again on those."""

    def prepared(self, front: Front, demand: Demand) -> Front:
        """The `front` that the last attempt has led to, made ready for the next."""

    def atlases(self, front: Front) -> tuple[Atlas, ...]:
        """For each support, what finds its weights."""
