"""Training: from a problem to a solution, with a verdict on it."""

from .objective import Objective
from .problem import Problem
from .solution import Solution
from .solver import solve

__all__ = ["Objective", "Problem", "Solution", "solve"]
