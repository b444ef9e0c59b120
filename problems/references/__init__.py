"""Reference solutions of the bundled problems that have none in elementary functions.

Each module has one function a field. It takes the coordinates as keyword arrays that broadcast, and
gives NaN outside the domain. Whatever must be solved first is solved at the first call, and kept.
"""

from . import (
    allen_cahn,
    burgers,
    cavity,
    cavity1000,
    kdv,
    kuramoto_sivashinsky,
    poisson_holes,
    schrodinger,
)

__all__ = [
    "allen_cahn",
    "burgers",
    "cavity",
    "cavity1000",
    "kdv",
    "kuramoto_sivashinsky",
    "poisson_holes",
    "schrodinger",
]
