"""A data set as files that `fit` and `evaluate` read as they are."""

from dataclasses import fields
from pathlib import Path

import polars as pl

from upliftrec.data.output import write_table
from upliftrec.datasets.readers import Tables


def write_tables(tables: Tables, out: Path) -> list[Path]:
    """Write log.parquet, random.parquet, items.parquet and any users.parquet into `out`."""
    out.mkdir(parents=True, exist_ok=True)
    written = []
    for field in fields(tables):
        if (table := getattr(tables, field.name)) is not None:
            written.append(out / f"{field.name}.parquet")
            write_table(table, written[-1])
    return written


def read_tables(folder: Path) -> Tables | None:
    """What `write_tables` wrote, or None if `folder` holds something else."""
    paths = [folder / f"{field.name}.parquet" for field in fields(Tables)]
    if not all(path.is_file() for path in paths[:3]):
        return None
    return Tables(*(pl.read_parquet(path) for path in paths if path.is_file()))
