"""Tables in, archives and meshes out."""

from .table import read_table

__all__ = ["read_table"]
