"""Split the lines of a CSV file into cells, whichever way it uses quotes. No row is ever lost."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from upliftrec.data.limits import MAX_LINE_BYTES

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


class QuoteError(ValueError):
    """The next row's quotes leave its cells in doubt. The argument is the cause."""


def split(lines: Any, separator: str, **quoting: Any) -> list[str]:
    """The first row of `lines`, or nothing if its quotes do not pair up."""
    with suppress(csv.Error):
        return next(csv.reader(lines, delimiter=separator, strict=True, **quoting), [])
    return []


class Records:
    """Quotes are read as RFC 4180 has them, or else as Spark escapes them, or else as text."""

    def __init__(self, separator: str, width: int, later: Iterator[str]) -> None:
        """`later` gives the next blocks, which a cell with a line break may run into."""
        self._separator, self._width, self._later = separator, width, later
        self._spaces: dict[str, Any] = {"skipinitialspace": separator != " "}
        self._lines: deque[str] = deque()
        self._searched = 0
        """How many of `_lines` a search for a closing quote has run through in vain."""

    def read(self, block: str, quoted: bool) -> Iterator[list[str]]:
        self._lines.extend(io.StringIO(block, newline=""))
        while self._lines:
            line = self._lines.popleft()
            self._searched -= 1
            yield self._quoted(line) if quoted and '"' in line else line.split(self._separator)

    def _quoted(self, line: str) -> list[str]:
        separator = self._separator
        if self._fits(cells := split([line], separator, **self._spaces)):
            return cells
        escapes = self._spaces | {"escapechar": "\\", "doublequote": False}
        if '\\"' in line and self._fits(escaped := split([line], separator, **escapes)):
            return escaped
        if cells:
            return cells
        as_text = [re.sub(r'^"([^"]*)"$', r"\1", x.strip()) for x in line.split(separator)]
        quotings = [self._spaces, escapes] if '\\"' in line else [self._spaces]
        for quoting in quotings if self._searched <= 0 else ():
            taken: list[str] = []
            cells = split(self._onward(line, taken), separator, **quoting)
            swallows = bool(cells) and self._is_row(line) and any(map(self._is_row, taken))
            if cells and not swallows:
                return cells
            self._lines.extendleft(reversed(taken))
            self._searched = len(taken)
            if swallows and separator != "\t":
                raise QuoteError("opens a quote that would take in the rows after it")
        if len(as_text) == self._width and (separator == "\t" or line.count('"') % 2 == 0):
            return as_text
        raise QuoteError("has a quote that is not closed at the end of its cell")

    def _fits(self, cells: list[str]) -> bool:
        return bool(cells) and not "".join(cells[self._width :]).strip()

    def _is_row(self, line: str) -> bool:
        """Whether it has a row's separators. In prose, a space follows a comma."""
        prose = 0 if self._separator == "\t" else line.count(self._separator + " ")
        return line.count(self._separator) - prose == self._width - 1

    def _onward(self, line: str, taken: list[str]) -> Iterator[str]:
        size = 0
        while size <= MAX_LINE_BYTES:
            yield line
            if not self._lines:
                self._lines.extend(io.StringIO(next(self._later, ""), newline=""))
            if not self._lines:
                return
            taken.append(line := self._lines.popleft())
            size += len(line)
