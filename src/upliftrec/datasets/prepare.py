"""A data set as tables, and as files that `fit` and `evaluate` read as they are."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from upliftrec.data.files import atomic
from upliftrec.data.output import write_table
from upliftrec.data.tables import open_table

_NAMES = "log", "random", "items", "users", "validation"


@dataclass(frozen=True)
class Tables:
    """A data set with the product's column names and the owners' ids and row order."""

    log: pl.DataFrame
    """The biased part: `user_id`, `item_id`, `click`, and whatever else the owners logged."""
    random: pl.DataFrame | None
    """The randomly or fully exposed part, with the same columns."""
    items: pl.DataFrame
    """`item_id`, any `category`, and any features."""
    users: pl.DataFrame | None = None
    """`user_id` and features."""
    validation: pl.DataFrame | None = None
    """The later part of the log that the owners hold out."""
    original: Path | None = None
    """The owners' own file, where `fit` reads that as it is."""


def write_tables(tables: Tables, out: Path) -> list[Path]:
    """Write each table into `out` as Parquet, beside any original file."""
    out.mkdir(parents=True, exist_ok=True)
    written = []
    if tables.original is not None:
        written.append(copy := out / tables.original.name)
        if not (copy.exists() and copy.samefile(tables.original)):
            with atomic(copy) as draft:
                shutil.copyfile(tables.original, draft)
    for name in _NAMES:
        if (table := getattr(tables, name)) is not None:
            written.append(out / f"{name}.parquet")
            write_table(table, written[-1])
    return written


def read_tables(folder: Path) -> Tables | None:
    """What `write_tables` wrote, or None if `folder` holds something else."""
    paths = {name: folder / f"{name}.parquet" for name in _NAMES}
    if not (paths["log"].is_file() and paths["items"].is_file()):
        return None
    found = {name: open_table(x, name).frame() for name, x in paths.items() if x.is_file()}
    return Tables(
        found["log"],
        found.get("random"),
        found["items"],
        found.get("users"),
        found.get("validation"),
    )
