"""Errors against the exact solution. Only reports and the history read them."""

from functools import cached_property

import numpy as np

from ..errors import ProblemError
from ..pde import Problem
from ..pde.checks.probe import place
from ..pde.lower.pointwise import PointFunction
from ..pde.lower.task import Task
from ..pde.lower.trial import Trial
from .sampling import Points, compiled, held_out, rms, values


class Comparison:
    """The exact fields of a problem at `count` points of `task`, which may be one time window."""

    def __init__(self, problem: Problem, task: Task, count: int) -> None:
        self._problem, self.task, self._count = problem, task, count
        self._functions: dict[str, tuple[object, PointFunction]] = {}

    @cached_property
    def _exact(self) -> dict[str, tuple[Points, np.ndarray]]:
        known = {}
        if any(map(self._problem.has_exact, self.task.fields)):
            for name, points in held_out(self.task, self._count).items():
                if (exact := self._problem.exact_values(name, points)) is None:
                    continue
                if not np.isfinite(exact).all():
                    i = np.argmin(np.isfinite(exact))
                    where = place(points, int(i))
                    raise ProblemError(
                        f"The exact solution for {name} is not finite at {where}. It must be "
                        "defined wherever the field is."
                    )
                known[name] = points, exact
        return known

    def errors(self, trial: Trial) -> tuple[dict[str, float], dict[str, float]]:
        """The relative L2 error and the largest error, by field."""
        relative, largest = {}, {}
        for name, (points, exact) in self._exact.items():
            parts = trial.fields[name].parts
            if self._functions.get(name, (None,))[0] != parts:
                self._functions[name] = parts, compiled(trial, parts)
            rows = values(self._functions[name][1], trial, points)
            error = rows[0] - exact if len(rows) == 1 else rows[0] + 1j * rows[1] - exact
            relative[name] = rms(error) / (rms(exact) or 1.0)
            largest[name] = float(np.abs(error).max())
        return relative, largest
