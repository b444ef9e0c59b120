"""Choose optimisers that fit the size of a system."""

from ..errors import ProblemError, warn
from ..optim import LBFGS, Adam, LevenbergMarquardt, SSBroyden
from ..optim.base import Descent, Optimizer
from ..pde.lower.system import MOST_MATRIX_BYTES, System
from .budget import DEFAULT_WORK

#: The network for optimisers that do not grow it.
PLAIN_NETWORK = (20, 20, 20)


def fitting_optimizers(asked: list[Optimizer], system: System) -> list[Optimizer]:
    """The optimisers that were `asked` for, if their matrices fit in memory; else the default."""
    weights, (rows, matrix) = (
        len(system.trial.theta),
        system.team.agree((system.size, system.matrix_bytes)),
    )
    for optimizer in asked:
        needed = {LevenbergMarquardt: matrix, SSBroyden: 24 * weights**2}.get(type(optimizer), 0)
        if needed > MOST_MATRIX_BYTES:
            raise ProblemError(
                f"{type(optimizer).__name__} with {weights:,} weights and {rows:,} residuals needs "
                f"{needed / 2**30:.1f} GiB, and the limit is {MOST_MATRIX_BYTES >> 30} GiB. Use a "
                'smaller network, or optimizer="lbfgs".'
            )
    if asked:
        return asked
    if (
        matrix <= MOST_MATRIX_BYTES
        and min(weights, rows) ** 2 * max(weights, min(rows, 3 * weights)) < DEFAULT_WORK / 8
    ):
        return [LevenbergMarquardt()]
    if system.team.rank == 0:
        warn(
            f"{weights:,} weights and {rows:,} residuals are too many for Gauss-Newton steps, so "
            "Adam and then L-BFGS will run. A network of a few thousand weights, on the default "
            "points, usually gives several more digits."
        )
    return [Descent(Adam()), LBFGS()]
