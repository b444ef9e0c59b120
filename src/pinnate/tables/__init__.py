"""Users' tables in, and columns and meshes out."""

from .table import read_table
