"""Fields, equations and data: a problem as it is stated, and its checks."""

from .problem import Problem
from .residuals import Residual, expand
from .symbols import Field, Unknown, field_node, restore_field, unknown_node
from .terms import Data, Eq, Minimize

__all__ = [
    "Data",
    "Eq",
    "Field",
    "Minimize",
    "Problem",
    "Residual",
    "Unknown",
    "expand",
    "field_node",
    "restore_field",
    "unknown_node",
]
