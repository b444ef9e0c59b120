"""Reference solutions of the bundled problems that have none in elementary functions.

Each module has one function a field. It takes the coordinates as keyword arrays that broadcast, and
gives NaN outside the domain. Whatever must be solved first is solved at the first call, and kept.
"""

from . import burgers

__all__ = ["burgers"]
