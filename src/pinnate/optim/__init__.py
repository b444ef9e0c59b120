"""Optimisers, as immutable settings. Pass one to `solve`, or a list to run in turn."""

from .first_order import SGD, Adam
from .levenberg import LevenbergMarquardt
from .quasi_newton import LBFGS, SSBroyden

__all__ = ["LBFGS", "SGD", "Adam", "LevenbergMarquardt", "SSBroyden"]
