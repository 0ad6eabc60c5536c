"""Find a CSV file's header and separator, helped by knowing which columns it should have."""

import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

from upliftrec.data.formats.lines import blocks, decoded, not_utf8
from upliftrec.data.formats.records import split
from upliftrec.data.limits import MAX_COLUMNS, MAX_HEADER_BYTES, at_most
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

COLONS = "\x1f"
"""Stands for `::`, since a separator must be one byte."""
SEPARATORS = f",\t;{COLONS}| "
MAX_TITLE_LINES = 100


class Dialect(NamedTuple):
    header: list[str]
    separator: str
    rows_above: int
    """Those of the title and the header."""
    bytes_above: int
    sample: list[list[str]]
    """The first rows."""


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name without case, spaces or punctuation.

    >>> plain_name(" User ID "), plain_name("user_id")
    ('userid', 'userid')
    """
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def without_type(name: str) -> str:
    """A name without the type that RecBole writes after it."""
    return re.sub(r":(?:token|float)(?:_seq)?$", "", name)


def find_dialect(path: Path, expected: Collection[str], header: Sequence[str] = ()) -> Dialect:
    """Without `header`, it is the first row that names the most of the `expected` columns."""
    lines = _first_lines(path)
    if not any(map(str.strip, lines)):
        raise InputError(f"{path} is empty. It needs a header and at least one row.")
    if header:
        separator, above, start = _separator(path, lines, len(header)), 0, 0
    else:
        header, separator, above, start = _header(path, lines, set(map(plain_name, expected)))
    at_most(len(header), MAX_COLUMNS, f"Columns of {path}", "Keep those that are needed.")
    sample = [_cells([line], separator) for line in lines[start:] if line.strip()]
    if not above and _is_header(sample) and _plain(sample[0]) != _plain(header):
        raise InputError(
            f"{path} has a header, so {spelled('columns')} cannot name every column. Rename those "
            f"that need it instead, as in item_id={sample[0][0]}."
        )
    return Dialect(list(header), separator, above, len("".join(lines[:start]).encode()), sample)


def _header(path: Path, lines: list[str], wanted: set[str]) -> tuple[list[str], str, int, int]:
    """Its cells and separator, and the rows and the lines up to its end."""
    best, best_merit = None, (0, 0)
    for number, (line, size) in enumerate(zip(lines, accumulate(map(len, lines)), strict=True)):
        if size > MAX_HEADER_BYTES:
            if best is None:
                raise InputError(f"{path} has no line end in its first megabyte. Is it a CSV file?")
            break
        for separator in SEPARATORS:
            rest = iter(lines[number:])
            cells = _cells(rest, separator)
            end = len(lines) - sum(1 for _ in rest)
            if not cells:
                cells, end = [x.strip() for x in line.split(separator)], number + 1
            named = len(wanted.intersection(_plain(cells[:MAX_COLUMNS])))
            merit = (named, sum(map(bool, cells)))
            if separator == " " and (named < 2 or named <= len(cells) / 3):
                continue
            # With no expected name in sight, a line of data may not outbid a plausible header.
            if best is not None and number >= best[2] and named == 0 and best_merit[1] > 1:
                continue
            if merit > best_merit:
                best, best_merit = (cells, separator, number + 1, end), merit
    if best is None:
        raise InputError(f"{path} has no header. It needs one, and at least one row.")
    return best


def _separator(path: Path, lines: list[str], width: int) -> str:
    line = next(filter(str.strip, lines))
    counts = {x: len(_cells([line], x) or line.split(x)) for x in SEPARATORS}
    # Commas and spaces are also found inside cells.
    for separator in sorted(counts, key=lambda x: x not in ("\t", COLONS)):
        if counts[separator] == width:
            return separator
        if counts[separator] > 1 and separator in ("\t", COLONS):
            break
    else:
        separator = max(SEPARATORS[:-1], key=counts.__getitem__)
    raise InputError(
        f"{spelled('columns')} gives {width} names for {path}, whose first row has "
        f"{counts[separator]} cells. Name every column, in order."
    )


def _cells(lines: Iterable[str], separator: str) -> list[str]:
    if separator == COLONS:
        lines = (line.replace("::", COLONS) for line in lines)
    return [x.strip() for x in split(lines, separator, skipinitialspace=separator != " ")]


def _plain(names: Sequence[str]) -> list[str]:
    return [plain_name(without_type(name)) for name in names]


def _is_header(rows: list[list[str]]) -> bool:
    """Whether the first row is all words, above a column of numbers."""
    if len(rows) < 2 or not rows[0] or re.search(r"\d", "".join(rows[0])):
        return False
    return any(all(map(str.isdecimal, cells)) for cells in zip(*rows[1:], strict=False))


def _first_lines(path: Path) -> list[str]:
    with closing(blocks(path, MAX_HEADER_BYTES)) as found:  # type: ignore[type-var]
        start = next(found, b"")
        start += next(found, b"") if len(start) < MAX_HEADER_BYTES / 2 else b""
    text = decoded(start, path)
    if "\0" in text:
        raise not_utf8(path)
    return list(islice(io.StringIO(text, newline=""), MAX_TITLE_LINES))
