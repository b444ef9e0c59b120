"""How a table is laid out: its delimiter, its header, and which lines hold data."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from ..errors import FormatError
from .cells import is_gap, is_number

_DELIMITERS = "\t;|, "  # in order of preference; " " stands for any run of blanks
_SAMPLE = 500  # the rows from which the layout is judged
# A spreadsheet's #N/A or ##### in the first cell starts a row, not a comment.
_COMMENT = re.compile(r"\s*(?!#N/A|#[A-Z/0]+[!?]|###+[,;\t])(?:[#%!]+|//)")
_RULE = re.compile(r"[\s#%|+:]*[-=_*]{3}[-=_*\s|+:]*")
_REMARK = re.compile(r'(?<=[0-9.])\s+[#!] [^"]*$')
_UNIT = re.compile(r"\[.*\]|\(.*\)|-?")


class Row(NamedTuple):
    """The cells of a line, and its number from 1."""

    line: int
    cells: list[str]


class Layout(NamedTuple):
    """The delimiter, the column names (blank where there is none) and the first line of data."""

    delimiter: str
    names: list[str]
    start: int


def find_layout(
    lines: Sequence[str], delimiter: str | None, header: int | None, decimal: str | None
) -> Layout:
    """Work out the layout, within what the user has said of it."""
    if header and header > len(lines):
        raise FormatError(f"has only {len(lines)} lines, so header={header} is past its end.")
    readings = [_Reading(lines, choice, header) for choice in delimiter or _DELIMITERS]
    best = max(readings, key=_Reading.merit)
    if not best.data:
        raise best.fault or FormatError(
            "has no row of numbers. Check that it is the right file, or pass delimiter=."
        )
    blanks = readings[-1]
    if best.delimiter == "," and blanks.merit() == best.merit() and blanks.width < best.width:
        if decimal == ",":
            best = blanks
        elif decimal is None:
            raise FormatError(
                f"line {best.data[0].line} has {lines[best.data[0].line - 1][:40]!r}, where a "
                "comma may part columns or mark decimals. Pass delimiter=',' or decimal=','."
            )
    return best.layout()


def rows(lines: Sequence[str], delimiter: str, start: int) -> Iterator[Row]:
    """The rows from line `start` on, without comments, rules and empty rows."""
    numbers: list[int] = []  # of the lines in the present row: a quoted cell may span several

    def content() -> Iterator[str]:
        for number, line in enumerate(islice(lines, start - 1, None), start):
            if numbers or not (_COMMENT.match(line) or _RULE.fullmatch(line)):
                numbers.append(number)
                yield (_REMARK.sub("", line) if "#" in line or "!" in line else line) + "\n"

    try:
        for cells in _split(content(), delimiter):
            if any(cells):
                yield Row(numbers[0], cells)
            numbers.clear()
    except csv.Error:
        raise FormatError(
            f"line {numbers[0]} has a quote that does not close at the end of its cell. Close it, "
            "or remove it."
        ) from None


def _split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    else:
        padding = re.compile(f'" +(?={re.escape(delimiter)}|$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
        yield [cell.strip() for cell in cells]


def _filled(cells: Sequence[str]) -> int:
    """How many cells there are, without the empty ones at the end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


class _Reading:
    """The top of a file, as one delimiter would split it."""

    def __init__(self, lines: Sequence[str], delimiter: str, header: int | None) -> None:
        self.lines, self.delimiter, self.header = lines, delimiter, header
        self.fault: FormatError | None = None
        sample: list[Row] = []
        try:
            sample.extend(islice(rows(lines, delimiter, (header or 0) + 1), _SAMPLE))
        except FormatError as error:
            self.fault = error

        # The commonest pattern of numbers is that of the data, and among equals the lowest.
        patterns = [tuple(map(is_number, row.cells)) for row in sample]
        common = Counter(filter(any, reversed(patterns))).most_common(1)
        self.numeric = common[0][0] if common else ()
        first = patterns.index(self.numeric) if common else len(sample)
        self.width = _filled(sample[first].cells) if common else 0
        first -= len(list(takewhile(self._is_data, reversed(sample[:first]))))
        self.above, self.data = sample[:first], sample[first:]

    def merit(self) -> tuple[bool, bool, int]:
        """Whether there are data, whether names fit them, and how many digits fall in numbers."""
        if not self.data:
            return False, False, int(self.fault is not None)
        numbers = (cell for row in self.data for cell in row.cells if is_number(cell))
        named = self._names(self._header_line()) is not None
        return True, named, sum(map(str.isdigit, "".join(numbers)))

    def layout(self) -> Layout:
        """The layout, or an error if the lines above the data leave it open."""
        line, start = self._header_line(), self.data[0].line
        names = self._names(line)
        if self.header:
            # One line of units may come between the names and the data.
            start = self.above[1].line if len(self.above) > 1 else start
        else:
            self._check_preamble(line, names is not None)
        untitled = self.above and self.above[-1].line == line and _filled(self.above[-1].cells) > 1
        if names is None and (self.header or untitled):
            raise FormatError(
                f"line {line} does not give one name to each of the {self.width} columns of line "
                f"{self.data[0].line}. Quote names that hold the delimiter, pass header= with the "
                "right line, or pass header=0 to number the columns."
            )
        return Layout(self.delimiter, names or [""] * self.width, start)

    def _check_preamble(self, line: int, named: bool) -> None:
        for row in self.above:
            if _filled(row.cells) > 1 and all(is_number(cell) for cell in row.cells if cell):
                raise FormatError(
                    f"line {row.line} holds numbers, but the table seems to start at line "
                    f"{self.data[0].line}. Keep one table a file, or pass header= with the line of "
                    "the names."
                )
            if (
                named
                and row.line == line - 1
                and self._fits(row.cells)
                and all(row.cells[: self.width])
                and not any(map(is_number, row.cells))
            ):
                raise FormatError(
                    f"line {row.line} and line {line} could both hold the column names. Pass "
                    f"header={row.line} or header={line}."
                )

    def _is_data(self, row: Row) -> bool:
        """Whether a row could be data with a gap or a slip, which must not pass for a title."""
        cells = [cell for cell, numeric in zip(row.cells, self.numeric, strict=False) if numeric]
        if len(row.cells) != len(self.numeric) and not is_number(row.cells[0]):
            return False
        return any(map(is_number, cells)) or (any(cells) and all(map(is_gap, cells)))

    def _header_line(self) -> int:
        """The line where names would be: the last above the data, units aside. 0 if none."""
        if self.header is not None:
            return self.header
        for row in reversed(self.above):
            if not all(map(_UNIT.fullmatch, row.cells)):
                if _filled(row.cells) > 1 or self.width == 1:
                    return row.line
                break
        for number in range(self.data[0].line - 1, 0, -1):
            line = self.lines[number - 1]
            if line.strip("#% \t") and not _RULE.fullmatch(line):
                return number
        return 0

    def _names(self, number: int) -> list[str] | None:
        """The names on a line, if some way of splitting it fits the data."""
        if not number:
            return None
        line = self.lines[number - 1]
        if comment := _COMMENT.match(line):
            line = line[comment.end() :]
        ways = [row.cells for row in self.above if row.line == number]
        for delimiter in self.delimiter + (_DELIMITERS if comment and self.width > 1 else ""):
            try:
                ways += _split([line], delimiter)
            except csv.Error:
                continue
        if self.delimiter == " ":
            # Names may hold spaces if wider gaps part them, or if what follows is a unit.
            ways += [re.split(gap, line.strip()) for gap in (r"\s{2,}|\t", r"\s+(?![\s(\[])")]
        for cells in ways:
            if self._fits(cells) and (self.header or not all(map(is_number, cells))):
                return cells[: max(self.width, _filled(cells))]
        return None

    def _fits(self, cells: Sequence[str]) -> bool:
        return len(cells) >= self.width and min(self.width, 2) <= _filled(cells) <= len(
            self.numeric
        )
