"""Hand tables back: in the caller's library, as files, or as CSV text."""

import gzip
import json
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from upliftrec.data.files import FilePath, atomic
from upliftrec.data.sources import PARQUET_SUFFIXES, TEXT_SUFFIXES
from upliftrec.data.tables import Library
from upliftrec.errors import InputError

FORMULA = r"^('*[=+\-@])"
"""How a cell starts if a spreadsheet would run it, or would once its apostrophes were gone."""
NUMBER = r"^-\d+(\.\d+)?$"
_CHUNK_ROWS = 500_000
_LINES_SUFFIXES = (".jsonl", ".ndjson")


def to_library(frame: pl.DataFrame, library: Library | None) -> Any:
    """`frame` as a table of the given library, or as it is."""
    if library == "pandas":
        import pandas as pd

        def column(values: pl.Series) -> Any:
            if (
                values.dtype.is_integer() and values.null_count()
            ):  # As floats, ids would be rounded.
                return pd.array(values.to_list(), dtype=str(values.dtype))
            return values.to_numpy(writable=True)

        return pd.DataFrame({x.name: column(x) for x in frame}, copy=False)
    return frame.to_arrow() if library == "pyarrow" else frame


def table_format(path: FilePath) -> str:
    """The suffix that decides how a table is written to `path`."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (*TEXT_SUFFIXES, *_LINES_SUFFIXES) or name.endswith(PARQUET_SUFFIXES):
        return suffix
    raise InputError(
        f"Cannot tell which format to write from the name {path}. "
        "End it in .csv, .tsv, .csv.gz, .jsonl or .parquet."
    )


def write_table(frame: pl.DataFrame, path: FilePath) -> None:
    """Replace the file at `path` atomically, in the format that its name gives."""
    suffix = table_format(path)
    separator = "\t" if suffix in (".tsv", ".tab") else ","
    chunks = _json_chunks(frame) if suffix in _LINES_SUFFIXES else csv_chunks(frame, separator)
    with atomic(path) as draft, draft.open("wb") as file:
        try:
            if suffix in PARQUET_SUFFIXES:
                frame.write_parquet(file)
            elif str(path).lower().endswith(".gz"):
                with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                    packed.writelines(chunks)
            else:
                file.writelines(chunks)
        except pl.exceptions.ComputeError as error:  # How Polars reports a full disk.
            raise OSError(str(error)) from error


def csv_chunks(frame: pl.DataFrame, separator: str = ",") -> Iterator[bytes]:
    """The table as UTF-8 CSV, a piece at a time."""
    for start in range(0, max(len(frame), 1), _CHUNK_ROWS):
        part = _defused(_flat(frame.slice(start, _CHUNK_ROWS)))
        yield part.write_csv(separator=separator, include_header=start == 0).encode()


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """With text in place of what CSV has no form for, which a caller's own columns may hold."""

    def text(cells: pl.Series) -> pl.Series:
        if cells.dtype.is_nested():
            spell = partial(json.dumps, ensure_ascii=False, default=str)
            return pl.Series(
                cells.name, [x if x is None else spell(x) for x in cells.to_list()], pl.String
            )
        if cells.dtype == pl.Binary:
            return cells.bin.encode("hex")
        return cells.dt.to_string() if cells.dtype == pl.Duration else _in_utc(cells)

    return frame.with_columns(map(text, frame))


def _json_chunks(frame: pl.DataFrame) -> Iterator[bytes]:
    for part in frame.iter_slices(_CHUNK_ROWS):
        yield pl.DataFrame([*map(_in_utc, part)]).write_ndjson().encode()


def _in_utc(values: pl.Series) -> pl.Series:
    """Times whose zone is a bare offset, which Polars cannot spell, in UTC."""
    zone = getattr(values.dtype, "time_zone", None)
    return values.dt.convert_time_zone("UTC") if zone and "/" not in zone else values


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run. Reading a CSV takes it off."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
    risky = frame.select(is_formula.any())
    cells = [pl.col(x.name) for x in risky if x[0]]
    return frame.with_columns(
        pl.when(x.str.contains(NUMBER)).then(x).otherwise(x.str.replace(FORMULA, "'$1"))
        for x in cells
    )


def write_toml(settings: Mapping[str, Any], path: FilePath) -> None:
    """TOML has no null, so a setting that is None is left out, and takes its default."""
    with atomic(path) as draft:
        draft.write_text(tomli_w.dumps(_without_none(settings)), encoding="utf-8")


def _without_none(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_none(value) if isinstance(value, Mapping) else value
        for key, value in settings.items()
        if value is not None
    }
