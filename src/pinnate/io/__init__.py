"""Tables in, archives and meshes out."""

from .archive import read_archive, reading, write_archive
from .files import check_writable, replacing
from .table import read_table

__all__ = ["check_writable", "read_archive", "read_table", "reading", "replacing", "write_archive"]
