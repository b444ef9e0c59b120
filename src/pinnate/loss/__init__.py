"""From a task and an ansatz to a loss over the weights, and its linearisation."""

from .linearization import Linearization
from .loss import Balance, Collocation, Loss
