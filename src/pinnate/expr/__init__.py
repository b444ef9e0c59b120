"""Symbolic expressions over named coordinates."""

from . import functions  # noqa: F401 (it registers the rules for NumPy's functions)
from .axis import (
    Axis,
    Frame,
    check_name,
    coordinate_node,
    keyword_points,
    names_read,
    normal_node,
)
from .calculus import advect, curl, div, dn, grad, laplacian, normal, vector
from .conditions import condition_node, is_equality
from .evaluation import evaluate, evaluate_nodes
from .expression import Coordinate, Dummy, Expr, as_expr, coordinates
from .integration import Quadrature, integral
from .table import interpolate

__all__ = [
    "Axis",
    "Coordinate",
    "Dummy",
    "Expr",
    "Frame",
    "Quadrature",
    "advect",
    "as_expr",
    "check_name",
    "condition_node",
    "coordinate_node",
    "coordinates",
    "curl",
    "div",
    "dn",
    "evaluate",
    "evaluate_nodes",
    "grad",
    "integral",
    "interpolate",
    "is_equality",
    "keyword_points",
    "laplacian",
    "names_read",
    "normal",
    "normal_node",
    "vector",
]
