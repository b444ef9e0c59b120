"""Where a solve runs: on which device, and on which ranks."""

from .machine import Machine
from .ranks import MpiRanks, Ranks
