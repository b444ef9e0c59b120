"""The arguments of `solve`, checked and merged with a problem's own settings."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from .. import backends, optim
from ..errors import ProblemError
from ..optim.base import Descent, Optimizer
from ..pde import Problem
from ..pde.lower.ansatz import checked_network
from ..pde.lower.machine import Machine
from ..pde.lower.team import Team

_OPTIMIZERS = {
    "lm": optim.LevenbergMarquardt,
    "adam": optim.Adam,
    "lbfgs": optim.LBFGS,
    "ssbroyden": optim.SSBroyden,
}


@dataclass(frozen=True)
class Settings:
    seconds: float | None = None
    steps: int | None = None
    tolerance: float | None = None
    seed: int = 0
    network: Any = None
    points: int | None = None
    optimizer: Any = None
    windows: int | None = None
    device: str = "cpu"
    dtype: Any = "float64"
    start: Any = None
    checkpoint: Any = None
    callback: Callable[[Any], Any] | None = None
    progress: bool | None = None

    @staticmethod
    def of(problem: Problem, given: Mapping[str, Any]) -> Settings:
        """The arguments that are not None, then the problem's settings."""
        if not isinstance(problem, Problem):
            hint = f" For a bundled one, use problems.get({problem!r})." * isinstance(problem, str)
            raise ProblemError(f"Expected a Problem, not a {type(problem).__name__}.{hint}")
        known = [field.name for field in fields(Settings)]
        if unknown := [key for key in problem.settings if key not in known]:
            raise ProblemError(
                f"The problem has a setting {unknown[0]!r}. Settings are defaults for solve, which "
                f"takes {', '.join(known)}."
            )
        given = {key: value for key, value in given.items() if value is not None}
        own = dict(problem.settings)
        if given.keys() & {"seconds", "steps"}:  # the caller's budget replaces the problem's
            own = {key: value for key, value in own.items() if key not in ("seconds", "steps")}
        if "start" in given:  # and a start brings its own windows
            own.pop("windows", None)
        return Settings(**(own | given))

    def __post_init__(self) -> None:
        for name in ("seconds", "tolerance"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise ProblemError(f"{name} must be a finite number above zero, not {value!r}.")
        for name, least in (("steps", 0), ("seed", 0), ("points", 1), ("windows", 1)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise ProblemError(f"{name} must be a whole number from {least}, not {value!r}.")
            object.__setattr__(self, name, value if value is None else int(value))
        if self.callback is not None and not callable(self.callback):
            raise ProblemError(
                f"callback must be a function of one argument, not {self.callback!r}."
            )
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise ProblemError(f"checkpoint must be the path of a file, not {self.checkpoint!r}.")
        object.__setattr__(self, "network", checked_network(self.network))
        self.optimizers()

    def optimizers(self) -> list[Optimizer]:
        """The optimisers that were asked for, in turn; none if the choice is left to `solve`."""
        if self.optimizer is None:
            return []
        is_list = isinstance(self.optimizer, list | tuple) and self.optimizer
        return [_optimizer(entry) for entry in (self.optimizer if is_list else [self.optimizer])]

    def machine(self, team: Team | None = None) -> Machine:
        if not any(self.dtype == t.__name__ or self.dtype == t for t in (np.float32, np.float64)):
            raise ProblemError(f'dtype must be "float64" or "float32", not {self.dtype!r}.')
        team = team or Team()
        team.backend = backends.select(self.device, team.local_rank())
        return Machine(team.backend, np.dtype(self.dtype), team)


def _optimizer(entry: Any) -> Optimizer:
    if isinstance(entry, str) and entry.lower() in _OPTIMIZERS:
        entry = _OPTIMIZERS[entry.lower()]()
    if isinstance(entry, optim.Adam | optim.SGD):
        return Descent(entry)
    if isinstance(entry, optim.LevenbergMarquardt | optim.LBFGS | optim.SSBroyden):
        return entry
    raise ProblemError(
        f"optimizer must be one of {', '.join(map(repr, _OPTIMIZERS))}, an object such as "
        f"optim.Adam(lr=1e-3), or a list of these. It cannot be {entry!r}."
    )
