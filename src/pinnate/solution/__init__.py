"""The result of a solve: its values, its report, its pictures and its files."""

from .report import History, Report
from .solution import Solution, load
