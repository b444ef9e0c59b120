from . import arrays as _arrays  # noqa: F401
from .custom import stop_gradient
from .tree import ravel, tree_map

__all__ = ["ravel", "stop_gradient", "tree_map"]
