"""Automatic differentiation of NumPy code, nested to any order and in any mix of modes."""

from . import arrays
from .checking import check_grads
from .compiling import jit
from .custom import custom_jvp, stop_gradient
from .debug import debug_nans
from .derivatives import (
    grad,
    hessian,
    hessian_diagonal,
    jacfwd,
    jacrev,
    jvp,
    laplacian,
    taylor,
    value_and_grad,
    vjp,
)
from .mapping import vmap
from .tree import ravel, tree_map

__all__ = [
    "check_grads",
    "custom_jvp",
    "debug_nans",
    "grad",
    "hessian",
    "hessian_diagonal",
    "jacfwd",
    "jacrev",
    "jit",
    "jvp",
    "laplacian",
    "ravel",
    "stop_gradient",
    "taylor",
    "tree_map",
    "value_and_grad",
    "vjp",
    "vmap",
]
