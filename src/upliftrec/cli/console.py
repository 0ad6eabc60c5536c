"""What commands print. Results go to standard output, and everything else to standard error."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from upliftrec.data.files import check_output
from upliftrec.progress import progress_bars

if TYPE_CHECKING:
    import polars as pl

TERMINAL_ROWS = 200


def printable(text: str) -> str:
    """`text` with the control characters spelled out, so that a terminal cannot act on them."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(message: str) -> None:
    """Tell the user something, on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def show_messages() -> Iterator[None]:
    """Show the library's messages, and its progress if standard error is a terminal."""
    logger, handler = logging.getLogger("upliftrec"), _Messages()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with progress_bars():
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def check_table_output(out: Path | None, *inputs: Path | None) -> None:
    """Refuse a bad `--out` for a table before the work starts."""
    if out is not None:
        from upliftrec.data.output import table_format

        check_output(out, inputs)
        table_format(out)


def emit(frame: "pl.DataFrame", out: Path | None = None) -> None:
    """Write a result to `out`, or else as a table to a terminal and as CSV to a pipe."""
    from upliftrec.data.output import csv_chunks, write_table

    if out is not None:
        write_table(frame, out)
    elif sys.stdout.isatty():
        print_table(frame)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(csv_chunks(frame))
        sys.stdout.buffer.flush()


def print_table(frame: "pl.DataFrame", title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, title=title and Text(title), pad_edge=False)
    for name, dtype in frame.schema.items():
        table.add_column(
            Text(name), justify="right" if dtype.is_numeric() else "left", overflow="fold"
        )
    for row in frame.head(TERMINAL_ROWS).iter_rows():
        cells = ("" if x is None else f"{x:.4g}" if isinstance(x, float) else str(x) for x in row)
        table.add_row(*(Text(printable(cell)) for cell in cells))
    Console().print(table)
    if len(frame) > TERMINAL_ROWS:
        say(f"The first {TERMINAL_ROWS} of {len(frame):,} rows. For all, use --out or a pipe.")
