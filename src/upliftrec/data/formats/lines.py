"""Read a text file in blocks of whole lines, so that no file can claim more than it is worth."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.limits import (
    FREE_UNPACKED_BYTES,
    MAX_BLANK_ROWS,
    MAX_LINE_BYTES,
    MAX_ROWS,
    MAX_UNPACKING,
    at_most,
)
from upliftrec.errors import InputError

_GZIP = b"\x1f\x8b"


def blocks(path: Path, size: int, skip: int = 0) -> Iterator[bytes]:
    """About `size` bytes at a time, less a byte-order mark and the `skip` bytes after it."""
    try:
        with path.open("rb") as raw:
            file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == _GZIP else raw
            rest = file.read(len(codecs.BOM_UTF8) + skip).removeprefix(codecs.BOM_UTF8)[skip:]
            while more := file.read(size):
                if file.tell() > max(FREE_UNPACKED_BYTES, MAX_UNPACKING * raw.tell()):
                    raise InputError(
                        f"{path} unpacks to over {MAX_UNPACKING} times its size, which is beyond "
                        "the limit. If its rows are real, unpack it first."
                    )
                # A last carriage return may be half of a line end.
                end = (more.rfind(b"\n") + 1) or (more.rfind(b"\r", 0, -1) + 1)
                if len(rest) + (_first_end(more) if end else len(more)) > MAX_LINE_BYTES:
                    raise InputError(
                        f"{path} has no line end within {MAX_LINE_BYTES >> 20} MiB, which is the "
                        "limit. Give each row a line of its own."
                    )
                if end:
                    yield rest + memoryview(more)[:end]
                rest = more[end:] if end else rest + more
            if rest:
                yield rest
    except EOFError:
        raise InputError(
            f"Cannot read {path}: the gzip file is cut short. Copy it again."
        ) from None
    except (zlib.error, gzip.BadGzipFile):
        raise InputError(f"Cannot read {path}: the gzip file is damaged. Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the file.") from None


def _first_end(text: bytes) -> int:
    return text.find(b"\n") if b"\n" in text else text.find(b"\r")


def decoded(block: bytes, path: Path) -> str:
    try:
        return block.decode()
    except UnicodeDecodeError:
        raise not_utf8(path) from None


def not_utf8(path: Path) -> InputError:
    return InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or as Parquet.")


class RowNumbers:
    """Counts a file's rows, and remembers where some were passed over."""

    def __init__(self, path: Path, above: int = 0) -> None:
        self._path, self._above = path, above
        self._gaps: list[Ints] = []
        self.kept = self._passed = 0

    @property
    def next(self) -> int:
        """The number of the first row that has not been counted."""
        return self._above + self.kept + self._passed + 1

    def add(self, count: int, passed: Ints | list[int]) -> None:
        """Count the next rows. `passed` holds the places among them of those that have no data."""
        if len(passed):
            self._gaps.append(self.kept + np.asarray(passed, np.int64) - np.arange(len(passed)))
        self.kept, self._passed = self.kept + count - len(passed), self._passed + len(passed)
        at_most(self.kept, MAX_ROWS, f"Rows of {self._path}", "Use a sample of users, or Spark.")
        if self._passed > self.kept + MAX_BLANK_ROWS:
            raise InputError(
                f"{self._path} has over {MAX_BLANK_ROWS:,} more blank lines than rows, which is "
                "beyond the limit. Remove them."
            )

    def of(self, index: int) -> int:
        """The number in the file of a row that was kept."""
        gaps = sum(int(gap.searchsorted(index, "right")) for gap in self._gaps)
        return self._above + index + gaps + 1
