"""What an optimiser needs from an objective, and what the training loop needs from an optimiser."""

from collections.abc import Callable
from numbers import Integral
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

from ..backends.base import Array
from ..errors import ProblemError

#: Takes the residuals r at the end of a step d. Returns v = Jᵀr + λd, and -(JᵀJ + λ)⁻¹v.
Corrector = Callable[[Array, Array], tuple[Array, Array]]


class Linearization(Protocol):
    """A loss near one point, as a sum of squares with Jacobian J, plus a constant."""

    loss: float
    residuals: Array
    #: The largest diagonal entry of JᵀJ.
    largest: float

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """The true loss and residuals at another point."""

    def damped(self, damping: float) -> Corrector | None:
        """The corrector for λ = `damping`, or None if rounding leaves no factorisation."""


class Loss(Protocol):
    """A function of a flat vector, which may change between an optimiser's steps."""

    def loss_and_grad(self, theta: Array) -> tuple[float, Array]: ...

    def linearize(self, theta: Array, precise: bool) -> Linearization:
        """`precise` asks for a factorisation that holds at dampings below eps · `largest`."""


class Step(NamedTuple):
    """`theta` is the very array that was passed in if no step lowered the loss."""

    theta: Array
    loss: float
    state: Any


class Optimizer(Protocol):
    """Immutable settings. The state is a tree of arrays and numbers, which the caller keeps."""

    def init(self, theta: Array) -> Any: ...

    def step(self, loss: Loss, theta: Array, state: Any) -> Step: ...


class Descent(NamedTuple):
    """An `Optimizer` made of a rule with `init` and `update`, such as Adam."""

    rule: Any

    def init(self, theta: Array) -> Any:
        return self.rule.init(theta)

    def step(self, loss: Loss, theta: Array, state: Any) -> Step:
        value, gradient = loss.loss_and_grad(theta)
        theta, state = self.rule.update(theta, gradient, state)
        return Step(theta, value, state)


class Guarded(NamedTuple):
    """A user's `Optimizer`, which may change arrays in place, or return another precision."""

    optimizer: Any

    def init(self, theta: Array) -> Any:
        return self.optimizer.init(theta.copy())

    def step(self, loss: Loss, theta: Array, state: Any) -> Step:
        # A loss remembers its results by the identity of their weights.
        def loss_and_grad(point: Array) -> tuple[float, Array]:
            value, gradient = loss.loss_and_grad(point.astype(theta.dtype))
            return value, gradient.copy()

        own = SimpleNamespace(loss_and_grad=loss_and_grad, linearize=loss.linearize)
        new, value, state = self.optimizer.step(own, theta.copy(), state)
        if getattr(new, "shape", None) != theta.shape:
            raise ProblemError(
                f"The optimizer must return weights of the shape {theta.shape} that it was given: "
                "from step as (theta, loss, state), or from update as (theta, state)."
            )
        is_stuck = bool((new == theta).all())
        return Step(theta if is_stuck else new.astype(theta.dtype), float(value), state)


def check_count(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")
