"""Activation functions, for plain and traced arrays alike."""

import math
from typing import Any

import numpy as np


def relu(x: Any) -> Any:
    """max(x, 0), with slope 0 at 0.

    >>> relu(np.array([-1.0, 2.0]))
    array([0., 2.])
    """
    return np.where(np.less_equal(x, 0), 0, x)


def elu(x: Any, alpha: float = 1.0) -> Any:
    """x where it is positive, else alpha (eˣ - 1).

    >>> elu(np.array([-np.inf, 2.0]))
    array([-1.,  2.])
    """
    positive = np.greater(x, 0)
    return np.where(positive, x, alpha * np.expm1(np.where(positive, 0, x)))


def sigmoid(x: Any) -> Any:
    """1 / (1 + e⁻ˣ), without overflow.

    >>> sigmoid(np.array([-800.0, 0.0]))
    array([0. , 0.5])
    """
    from scipy.special import expit

    return expit(x)


def softplus(x: Any) -> Any:
    """log(1 + eˣ), without overflow.

    >>> softplus(np.array([-800.0, 800.0]))
    array([  0., 800.])
    """
    return np.logaddexp(x, 0)


def silu(x: Any) -> Any:
    """x sigmoid(x).

    >>> silu(np.array([0.0, 800.0]))
    array([  0., 800.])
    """
    return x * sigmoid(x)


def gelu(x: Any) -> Any:
    """x Φ(x), where Φ is the normal distribution function. It is exact, not the tanh fit.

    >>> gelu(np.array([0.0, 1.0])).round(4)
    array([0.    , 0.8413])
    """
    from scipy.special import erf

    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))
