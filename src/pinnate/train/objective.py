"""A problem's loss as plain functions of a flat vector."""

import math
import time
from typing import Any

import numpy as np

from ..backends.base import Array
from ..backends.cuda import enough_memory
from ..errors import ProblemError
from ..pde import Problem
from ..pde.lower.ansatz import build
from ..pde.lower.scaling import find_scales
from ..pde.lower.system import MOST_MATRIX_BYTES, System
from ..pde.lower.task import Task
from . import verdict
from .budget import Context
from .choice import PLAIN_NETWORK
from .estimate import estimate
from .report import History
from .settings import Settings
from .solution import Solution
from .windows import Piece


class Objective:
    """The scaled and weighted loss of `problem` at fixed points, for your own loop or for SciPy.

    The arguments are those of `solve`; the network is (20, 20, 20) by default. `parameters` is
    where training would start. The loss is the sum of the squares of the residuals.

    >>> import pinnate as pn
    >>> objective = pn.Objective(pn.problems.get("poisson"), network=(8,), points=100)
    >>> loss, gradient = objective.loss_and_grad(objective.parameters)
    >>> gradient.shape
    (33,)
    """

    @enough_memory()
    def __init__(
        self,
        problem: Problem,
        network: Any = None,
        points: int | None = None,
        dtype: Any = None,
        device: str | None = None,
        seed: int | None = None,
    ) -> None:
        given = {
            "network": network,
            "points": points,
            "dtype": dtype,
            "device": device,
            "seed": seed,
        }
        self._problem, self._settings = problem, Settings.of(problem, given)
        settings, task = self._settings, Task.of(problem)
        rng = np.random.default_rng(settings.seed)
        trial = build(task, find_scales(task), rng, settings.network or PLAIN_NETWORK)
        self._system = System(task, trial, settings.machine(), rng, settings.points)
        self.parameters = trial.theta.astype(self._system.machine.dtype)

    def _theta(self, parameters: Any) -> Array:
        """A copy on the device, since the caller may change its array in place."""
        machine = self._system.machine
        if np.shape(parameters) != self.parameters.shape:
            raise ProblemError(
                f"The parameters must be a flat array of shape {self.parameters.shape}, like "
                f"objective.parameters, not of shape {np.shape(parameters)}."
            )
        return machine.backend.to_device(parameters, machine.dtype).copy()

    def _returned(self, result: Array, parameters: Any) -> Any:
        """`result` on the device if that is where the parameters were."""
        is_on_device = isinstance(parameters, self._system.xp.ndarray)
        return result if is_on_device else self._system.machine.backend.to_host(result)

    def _require_squares(self) -> None:
        if self._system.energies:
            raise ProblemError("A Minimize term has no residuals. Use loss_and_grad.")

    @enough_memory()
    def loss_and_grad(self, parameters: Any) -> tuple[float, np.ndarray]:
        """The loss, and its gradient."""
        loss, gradient = self._system.loss_and_grad(self._theta(parameters))
        return loss, self._returned(gradient, parameters)

    @enough_memory()
    def residuals(self, parameters: Any) -> np.ndarray:
        """The weighted residuals of all the terms, as one flat array."""
        self._require_squares()
        return self._returned(self._system.residuals(self._theta(parameters))[1], parameters)

    @enough_memory()
    def jacobian(self, parameters: Any) -> np.ndarray:
        """The derivatives of the residuals: a row for each, and a column for each parameter."""
        self._require_squares()
        rows, columns = self._system.size, len(self.parameters)
        if rows * columns * self.parameters.itemsize > MOST_MATRIX_BYTES:
            raise ProblemError(
                f"A Jacobian of {rows:,} by {columns:,} is over the limit of "
                f"{MOST_MATRIX_BYTES >> 30} GiB. Use fewer points or a smaller network."
            )
        return self._returned(self._system.whole_jacobian(self._theta(parameters)).T, parameters)

    @enough_memory()
    def solution(self, parameters: Any) -> Solution:
        """The solution with these parameters, with its report."""
        system = self._system
        context = Context(self._settings, system.machine, time.perf_counter())
        trial = system.trial.at(system.machine.get(self._theta(parameters)))
        found = estimate(system.task, trial, system, context.rng())
        outcomes = [verdict.outcome(system, trial, found, 1.0, context.rng())]
        pieces, history = [Piece(math.inf, trial)], History.of([])
        return verdict.conclude(self._problem, pieces, outcomes, context, "your own loop", history)
