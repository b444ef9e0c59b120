"""Training: from a problem to a solution."""

from .objective import Objective
from .solver import solve
