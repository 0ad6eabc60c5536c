"""Write a data set as tables that `fit` and `evaluate` read as they are."""

from dataclasses import fields
from pathlib import Path

from upliftrec.datasets.readers import Tables
from upliftrec.io.output import write_table


def write_tables(tables: Tables, out: Path) -> list[Path]:
    """Write log.parquet, random.parquet, items.parquet and any users.parquet into `out`."""
    out.mkdir(parents=True, exist_ok=True)
    written = []
    for field in fields(tables):
        if (table := getattr(tables, field.name)) is not None:
            written.append(out / f"{field.name}.parquet")
            write_table(table, written[-1])
    return written
