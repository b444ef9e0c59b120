"""Shapes, the regions made from them, their outward normals, and points on them."""

from .domain import Domain
from .region import Region
from .sampling import Samples
from .shapes import Ball, Box, Polygon, Sweep, Time
