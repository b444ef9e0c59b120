"""From lines to rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ..errors import FormatError

# A spreadsheet's #N/A or ##### in the first cell starts a row, not a comment.
COMMENT = re.compile(r"\s*(?!#N/A|#[A-Z/0]+[!?]|###+[,;\t])(?:[#%!]+|//)")
RULE = re.compile(r"[\s#%|+:]*[-=_*]{3}[-=_*\s|+:]*|```\w*")
_REMARK = re.compile(r'(?<=[0-9.])\s+[#!] [^"]*$')


class Row(NamedTuple):
    """The cells of a line, and its number from 1."""

    line: int
    cells: list[str]


def read_rows(lines: Sequence[str], delimiter: str, start: int) -> Iterator[Row]:
    """The rows from line `start` on, without comments, rules and empty rows."""
    numbers: list[int] = []  # of the lines in the present row: a quoted cell may span several

    def content() -> Iterator[str]:
        for number, line in enumerate(islice(lines, start - 1, None), start):
            if numbers or not (COMMENT.match(line) or RULE.fullmatch(line)):
                numbers.append(number)
                yield (_REMARK.sub("", line) if "#" in line or "!" in line else line) + "\n"

    try:
        for cells in split(content(), delimiter):
            if any(cells):
                yield Row(numbers[0], cells)
            numbers.clear()
    except csv.Error:
        raise FormatError(
            f"line {numbers[0]} has a quote that does not close at the end of its cell. Close it, "
            "or remove it."
        ) from None


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """The cells of each line. The delimiter " " stands for any run of spaces and tabs."""
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    else:
        padding = re.compile(f'" +(?={re.escape(delimiter)}|$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
        yield [cell.strip() for cell in cells]
