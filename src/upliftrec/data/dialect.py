"""Find a CSV file's header and separator, helped by knowing which columns it should have."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection
from functools import lru_cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from upliftrec.data.limits import MAX_HEADER_BYTES
from upliftrec.errors import InputError

SEPARATORS = ",\t;|"
MAX_TITLE_LINES = 100


class Dialect(NamedTuple):
    header: list[str]
    separator: str
    line_end: str
    title_lines: int
    """Lines above the header."""
    integers: frozenset[int] = frozenset()
    """The columns whose first rows hold only digits."""


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name without case, spaces or punctuation.

    >>> plain_name(" User ID "), plain_name("user_id")
    ('userid', 'userid')
    """
    return re.sub(r"[\W_]+", "", name).casefold()


def not_utf8(name: object) -> InputError:
    return InputError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8', or as Parquet.")


def find_dialect(path: Path, expected: Collection[str]) -> Dialect:
    """The header is the first line that names the most of the `expected` columns."""
    lines = _first_lines(path)
    wanted = set(map(plain_name, expected))
    best, best_merit = None, (0, 0)
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            try:
                cells = [x.strip() for x in next(csv.reader([line], delimiter=separator), [])]
            except csv.Error:
                continue
            named = len(wanted.intersection(map(plain_name, cells)))
            merit = (named, sum(map(bool, cells)))
            is_later_line = best is not None and number > best.title_lines
            # With no expected name in sight, a line of data may not outbid a plausible header.
            if is_later_line and named == 0 and best_merit[1] > 1:
                continue
            if merit > best_merit:
                line_end = "\r" if line.endswith("\r") else "\n"
                best, best_merit = Dialect(cells, separator, line_end, number), merit
    if best is None:
        raise InputError(f"{path} is empty. It needs a header and at least one row.")
    return best._replace(integers=_integers(lines[best.title_lines + 1 :], best.separator))


def _integers(lines: list[str], separator: str) -> frozenset[int]:
    rows = (line.rstrip("\r\n").split(separator) for line in lines)
    columns = zip_longest(*rows, fillvalue="")
    return frozenset(k for k, cells in enumerate(columns) if all(map(str.isdecimal, cells)))


def _first_lines(path: Path) -> list[str]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            start = file.read(MAX_HEADER_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}. Check or export the file again.") from None
    if len(start) == MAX_HEADER_BYTES:
        start = start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1]
        if not start:
            raise InputError(f"{path} has no line end in its first megabyte. Is it a CSV file?")
    try:
        text = start.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8(path) from None
    if "\0" in text:
        raise not_utf8(path)
    return list(islice(io.StringIO(text, newline=""), MAX_TITLE_LINES))
