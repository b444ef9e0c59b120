"""How far the noise of the data moves the unknowns.

For an unknown with the gradient q, noise n in the residuals moves it by qᵀ(JᵀJ)⁻¹Jᵀn.
"""

import math
from collections.abc import Mapping

import numpy as np

from .. import graph as g
from ..ad.derive import pull_back
from ..ansatz import Ansatz
from ..backends import linalg
from ..backends.base import Array
from ..loss import Loss

#: Where the terms leave a direction free, the damping gives more than this share of its stiffness.
_DAMPED_SHARE = 0.9


def norm(vector: Array) -> float:
    return math.sqrt(float(vector @ vector))


def gradient_of(ansatz: Ansatz, unknown: str) -> np.ndarray:
    """The gradient of an unknown for the weights."""
    slopes = pull_back([ansatz.unknowns[unknown]], [g.constant(1.0)], list(ansatz.weights))
    graphs = [slope or g.zeros_like(w) for slope, w in zip(slopes, ansatz.weights, strict=True)]
    return np.concatenate([np.ravel(x) for x in g.evaluate(graphs, ansatz.weights)])


def standard_errors(
    loss: Loss,
    theta: Array,
    gradients: Mapping[str, Array],
    inverse: linalg.Solver,
    damping: float,
    residuals: Array,
) -> dict[str, float]:
    """By unknown: inf if the terms do not determine it, and NaN if nothing was measured."""
    noises = [part.noise(own, len(gradients)) for part, own in loss.split(residuals)]
    responses = {name: inverse(q) for name, q in gradients.items()}
    errors = dict.fromkeys(gradients, math.nan)
    if responses and any(own is not None for own in noises):
        pairs = zip(loss.parts, noises, strict=True)
        noise = np.concatenate([np.zeros(part.size) if own is None else own for part, own in pairs])
        changes = zip(responses, loss.push(theta, list(responses.values())), strict=True)
        errors = {name: norm(change * loss.machine.put(noise)) for name, change in changes}
    for name, response in responses.items():
        if damping * float(response @ response) > _DAMPED_SHARE * float(response @ gradients[name]):
            errors[name] = math.inf
    return errors
