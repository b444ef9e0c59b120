"""NumPy's functions for traced arrays. Importing this package registers them."""

from . import elementwise, indexing, linalg, products, reductions, shapes

__all__ = ["elementwise", "indexing", "linalg", "products", "reductions", "shapes"]
