"""Vector calculus in Cartesian coordinates."""

from typing import Any

import numpy as np

from ..errors import ProblemError
from .axis import coordinate_node, normal_node
from .expansion import Expansion, describe_shape
from .expression import Expr, as_expr, build
from .rules import require_dependence
from .scalar import Scalar, Tensor, tensor


def _space(expansion: Expansion, value: Tensor) -> list[str]:
    require_dependence(value, [coordinate_node(name) for name in expansion.space])
    return expansion.space


def _along_space(expansion: Expansion, value: Tensor, rank: int | None = None) -> Tensor:
    """`value`, whose last axis must have an entry for each spatial coordinate."""
    names = expansion.space
    if len(names) == 1 and not value.ndim:
        return value[None]
    if value.shape[-1:] != (len(names),) or rank not in (None, value.ndim):
        raise ProblemError(
            f"a vector with one component for each of {', '.join(names)} is needed, not "
            f"{describe_shape(value.shape)}. Build one with vector(...) or grad(...)."
        )
    return value


def _grad(expansion: Expansion, value: Tensor) -> Tensor:
    return np.stack([expansion.derivative(value, name) for name in _space(expansion, value)], -1)


def _div(expansion: Expansion, value: Tensor) -> Any:
    value = _along_space(expansion, value)
    names = _space(expansion, value)
    return sum(expansion.derivative(value[..., j], name) for j, name in enumerate(names))


def _curl(expansion: Expansion, value: Tensor) -> Any:
    dimension = len(expansion.space)
    if dimension not in (2, 3):
        raise ProblemError(f"curl needs two or three spatial coordinates, not {dimension}.")
    if dimension == 2 and not value.ndim:
        slope = _grad(expansion, value)
        return [slope[1], -slope[0]]
    value = _along_space(expansion, value, rank=1)
    names, d = _space(expansion, value), expansion.derivative
    planes = [(0, 1)] if dimension == 2 else [(1, 2), (2, 0), (0, 1)]
    return np.squeeze(tensor([d(value[j], names[i]) - d(value[i], names[j]) for i, j in planes]))


def _laplacian(expansion: Expansion, value: Tensor) -> Any:
    d = expansion.derivative
    return sum(d(d(value, name), name) for name in _space(expansion, value))


def _advect(expansion: Expansion, velocity: Tensor, value: Tensor) -> Any:
    return _grad(expansion, value) @ _along_space(expansion, velocity, rank=1)


def _normal(expansion: Expansion) -> Tensor:
    return tensor([Scalar(normal_node(name)) for name in expansion.space])


def _dn(expansion: Expansion, value: Tensor) -> Any:
    return _grad(expansion, value) @ _normal(expansion)


#: The outward unit normal of the region on which a term applies, as a vector.
normal = build("normal", _normal, ())


def vector(*components: Any) -> Expr:
    """A vector of expressions or numbers; a matrix, if they are its rows.

    >>> import pinnate as pn
    >>> x, y = pn.Box(x=(0, 1), y=(0, 1)).coords
    >>> pn.vector(-y, x).shape, pn.vector([x, 0], [0, y]).shape
    ((2,), (2, 2))
    """
    if len(components) == 1 and isinstance(components[0], list | tuple | np.ndarray):
        return as_expr(components[0])
    return as_expr(components)


def grad(e: Any) -> Expr:
    """The spatial gradient, as a new last axis: `grad(v)[i, j]` is the slope of v[i] along x[j].

    >>> import pinnate as pn
    >>> square = pn.Box(x=(0, 1), y=(0, 1))
    >>> x, y = square.coords
    >>> square.evaluate(pn.grad(2 * x + 3 * y), 1)
    array([[2., 3.]])
    """
    return build("grad", _grad, [e])


def div(e: Any) -> Expr:
    """The divergence of a vector, or of each row of a matrix.

    >>> import pinnate as pn
    >>> square = pn.Box(x=(0, 1), y=(0, 1))
    >>> square.evaluate(pn.div(pn.vector(*square.coords)), 1)
    array([2.])
    """
    return build("div", _div, [e])


def curl(e: Any) -> Expr:
    """The curl of a vector. In the plane it is a scalar, and that of a scalar f is (f_y, -f_x).

    >>> import pinnate as pn
    >>> square = pn.Box(x=(0, 1), y=(0, 1))
    >>> x, y = square.coords
    >>> square.evaluate(pn.curl(pn.vector(-y, x)), 1)
    array([2.])
    """
    return build("curl", _curl, [e])


def laplacian(e: Any) -> Expr:
    """The sum of the second spatial derivatives, of a scalar or of each component.

    >>> import pinnate as pn
    >>> square = pn.Box(x=(0, 1), y=(0, 1))
    >>> x, y = square.coords
    >>> square.evaluate(pn.laplacian(pn.vector(x**2 + y**2, x**2 - y**2)), 1)
    array([[4., 0.]])
    """
    return build("laplacian", _laplacian, [e])


def advect(v: Any, e: Any) -> Expr:
    """(v·∇)e: the derivative of the scalar or vector `e` along the vector `v`.

    >>> import pinnate as pn
    >>> square = pn.Box(x=(0, 1), y=(0, 1))
    >>> x, y = square.coords
    >>> square.evaluate(pn.advect([1, 2], 3 * x + 4 * y), 1)
    array([11.])
    """
    return build("advect", _advect, [v, e])


def dn(e: Any) -> Expr:
    """The derivative of `e` along the outward normal, `grad(e) @ normal`.

    >>> import pinnate as pn
    >>> square = pn.Box(x=(0, 1), y=(0, 1))
    >>> x, y = square.coords
    >>> square.boundary.at(x=0).evaluate(pn.dn(3 * x), 1)
    array([-3.])
    """
    return build("dn", _dn, [e])
