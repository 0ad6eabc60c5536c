"""CSV files and their kin.

`Records` can read any of them. A block of plain rows, which can be read only one way, goes to
Polars instead, which is many times as fast but loses rows to a stray quote.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from upliftrec.data.formats.dialect import COLONS, find_dialect, plain_name, without_type
from upliftrec.data.formats.lines import RowNumbers, blocks, decoded
from upliftrec.data.formats.part import Part, Wanted
from upliftrec.data.formats.records import QuoteError, Records
from upliftrec.data.formats.series import joined
from upliftrec.errors import InputError

BLOCK_BYTES = 8 << 20
_BATCH_ROWS = 50_000
_AROUND_NAME = ' \t\r\n"\ufeff'
_Coding = dict[int, pl.Categorical | None]


class Delimited(Part):
    typed = False

    def __init__(self, path: Path, expected: Collection[str], header: Sequence[str] = ()) -> None:
        self.path, self._dialect = path, find_dialect(path, expected, header)
        self.header = list(map(without_type, self._dialect.header))
        columns = zip_longest(*self._dialect.sample, fillvalue="")
        self._integers = {k for k, cells in enumerate(columns) if all(map(str.isdecimal, cells))}
        self._names = {name.lower() for name in self._dialect.header if name}
        self._first_named = next((k for k, name in enumerate(self.header) if name), 0)
        self._rows: RowNumbers | None = None

    def read(self, wanted: Wanted) -> dict[str, pl.Series]:
        coding = {self.header.index(name): dtype for name, dtype in wanted.items()}
        dialect, rows = self._dialect, RowNumbers(self.path, self._dialect.rows_above)
        found: Iterator[bytes] = blocks(self.path, BLOCK_BYTES, dialect.bytes_above)
        if dialect.separator == COLONS:
            found = (block.replace(b"::", COLONS.encode()) for block in found)
        later = (decoded(block, self.path) for block in found)
        records = Records(dialect.separator, len(self.header), later)
        pieces: list[dict[str, pl.Series]] = []
        for block in found:
            if (frame := self._plain(block, coding)) is None:
                cells = records.read(decoded(block, self.path), dialect.separator != COLONS)
                pieces += self._general(cells, coding, rows)
            else:
                rows.add(len(frame), blank := frame["blank"].arg_true().to_numpy())
                pieces.append((frame.filter(~frame["blank"]) if len(blank) else frame).to_dict())
        self._rows, columns = rows, {}
        for name, k in zip(wanted, coding, strict=True):
            column = joined([piece.pop(str(k)) for piece in pieces] or [pl.Series(dtype=pl.String)])
            if dialect.header[k].endswith(":token_seq"):
                column = column.cast(pl.String).str.split(" ")
            columns[name] = column
        return columns

    def first(self, name: str) -> list[Any]:
        k = self.header.index(name)
        if self._dialect.header[k].endswith(":token_seq"):
            return [[]]
        return [cells[k] for cells in self._dialect.sample if len(cells) > k]

    def __len__(self) -> int:
        if self._rows is None:
            self.read({})
        return self._rows.kept  # type: ignore[union-attr]

    def row_number(self, index: int) -> int:
        """As a spreadsheet would show it."""
        return self._rows.of(index)  # type: ignore[union-attr]

    def _plain(self, block: bytes, coding: _Coding) -> pl.DataFrame | None:
        """The columns and which rows are blank, unless a row is odd in any other way."""
        separator, width = self._dialect.separator, len(self.header)
        end = "\n" if b"\n" in block else "\r"
        n_lines = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(end))
        quoted = separator != COLONS and b'"' in block
        if n_lines * max(width, 2) > len(block) or (quoted and not _wraps(block, separator, end)):
            return None
        # One column more than the header catches rows that a stray separator has shifted.
        names = separator.join(f"c{k}" for k in range(width + 1)) + end
        scan = pl.scan_csv(
            names.encode() + block,
            separator=separator,
            eol_char=end,
            quote_char='"' if quoted else None,
            infer_schema=False,
        )
        try:
            integers = self._integers.intersection(coding)
            frame = self._select(scan, coding, integers)
            if broken := {k for k in integers if frame[str(k)].null_count() > frame["blank"].sum()}:
                frame = self._select(scan, coding, integers - broken)
        except pl.exceptions.PolarsError:
            return None
        return None if frame["odd"].any() else frame

    def _select(self, scan: pl.LazyFrame, coding: _Coding, integers: set[int]) -> pl.DataFrame:
        """Text is slow, so `integers` are cast at once: to null, unless plainly written."""
        raw = [pl.nth(k) for k in range(len(self.header) + 1)]
        cells = [pl.when(cell != "").then(cell) for cell in (x.str.strip_chars() for x in raw)]
        # A row of spaces, or a header, leaves a null among the integers, which are then reread.
        blank = pl.all_horizontal(x.is_null() for x in (raw if integers else cells))
        odd = cells[-1].is_not_null()
        if not integers:
            name = raw[self._first_named].str.strip_chars(_AROUND_NAME).str.to_lowercase()
            odd |= name.is_in(self._names) | raw[0].str.contains(r"\r.")
        query = {"blank": blank, "odd": odd}
        for k, dtype in coding.items():
            query[str(k)] = cells[k].cast(dtype) if dtype else cells[k]
        for k in integers:
            is_plain = (raw[k] >= "1") | (raw[k] == "0")
            query[str(k)] = pl.when(is_plain).then(raw[k].cast(pl.Int64, strict=False))
        return scan.select(**query).collect(engine="streaming")

    def _general(
        self, records: Iterator[list[str]], coding: _Coding, rows: RowNumbers
    ) -> Iterator[dict[str, pl.Series]]:
        width, count = len(self.header), _BATCH_ROWS
        while count == _BATCH_ROWS:
            kept, passed, count = [], [], 0
            try:
                for cells in islice(records, _BATCH_ROWS):
                    if not "".join(cells).strip() or self._is_header(cells, rows.next + count):
                        passed.append(count)
                    elif len(cells) > width and "".join(cells[width:]).strip():
                        mark = self._dialect.separator.replace(COLONS, "::")
                        raise InputError(
                            f"{self.path}: row {rows.next + count} has more cells than the "
                            f"header's {width}. Put quotes around values that contain {mark!r}."
                        )
                    else:
                        kept.append(cells)
                    count += 1
            except QuoteError as error:
                raise InputError(
                    f"{self.path}: row {rows.next + count} {error}. Put quotes around the whole "
                    'cell, and write each quote inside it as "".'
                ) from None
            rows.add(count, passed)
            yield {
                str(k): pl.Series(
                    [(x[k].strip() or None) if k < len(x) else None for x in kept], dtype=pl.String
                ).cast(dtype or pl.String)
                for k, dtype in coding.items()
            }

    def _is_header(self, cells: list[str], row: int) -> bool:
        """Whether the header recurs here, as it does where files were joined."""
        k = self._first_named
        if k >= len(cells) or cells[k].strip(_AROUND_NAME).lower() not in self._names:
            return False
        found, own = ([plain_name(x) for x in names] for names in (cells, self._dialect.header))
        if list(filter(None, found)) == list(filter(None, own)):
            return True
        if len(set(found) & set(own) - {""}) > 1:
            raise InputError(
                f"{self.path}: row {row} is a second header, whose columns differ. "
                "Give the files as a list, and do not join them."
            )
        return False


def _wraps(block: bytes, separator: str, end: str) -> bool:
    """Whether each pair of quotes wraps a whole cell, within one line. Each byte is a bit here.

    >>> [_wraps(text, ",", "\\n") for text in (b'"a""b",c', b'8" x,9"', b'"a"b', b'"a\\nb"', b'"a')]
    [True, False, False, False, False]
    """
    text = np.frombuffer(block, np.uint8)

    def bits(mark: str) -> int:
        return int.from_bytes(np.packbits(text == ord(mark), bitorder="little"), "little")

    quotes, ends = bits('"'), bits(end) | 1 << len(block)
    # A running parity, first within each word and then across them.
    words = np.frombuffer(quotes.to_bytes(8 * (len(block) // 64 + 1), "little"), "<u8").copy()
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << np.uint64(shift)
    words[1:] ^= -np.bitwise_xor.accumulate(words >> np.uint64(63))[:-1]
    inside = int.from_bytes(words, "little")
    edges, opens = quotes | ends | bits(separator), quotes & inside
    closes, after = quotes ^ opens, edges | (bits("\r") if b"\r" in block else 0)
    is_wrapped = opens & (edges << 1 | 1) == opens and closes & after >> 1 == closes
    return is_wrapped and not ends & inside
