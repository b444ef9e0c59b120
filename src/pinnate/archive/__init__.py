"""The archive: its container, its schema, and graphs and regions as records."""

from .container import read_archive, reading, write_archive
from .graphs import GraphReader, GraphWriter
