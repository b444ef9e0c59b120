"""The last part of the default method: take the estimated error off the trained networks.

Near a solution, training crawls along a valley that curves in the weights. The change that the
error estimate solves for is linear in its coefficients, so one solve reaches the bottom. On a
smooth problem that gains two or three digits.
"""

from dataclasses import replace

import numpy as np

from ..ansatz import Ansatz
from ..loss import Collocation, Loss


def corrected(ansatz: Ansatz, change: Ansatz, like: Loss, rng: np.random.Generator) -> Loss:
    """The loss of `ansatz` plus the `change` that it lacks, balanced as `like` is."""
    ansatz = ansatz.plus(change)
    # A transform is a constraint, so it acts on the corrected function.
    fields = {
        name: f._replace(parts=like.task.fields[name].apply_transform(f.inner))
        for name, f in ansatz.fields.items()
    }
    collocation = Collocation(like.balance, like.trust)
    return Loss(like.task, replace(ansatz, fields=fields), like.machine, rng, None, collocation)
