"""`fit` and `recommend` as processes on awkward shapes, each a change to one simulated log."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import apart, compile_kernels, run, world_folder

WORLD = {"users": 20_000, "items": 20_000, "categories": 20, "slates": 10, "churn": 0}
ROWS_PER_USER = 100


def one_heavy_user(log, items):
    import polars as pl

    user = pl.col("user_id")
    merged = pl.when(user < 1_000_000 // ROWS_PER_USER).then(0).otherwise(user)
    slate = pl.struct("user_id", "slate_id").rank("dense")
    return log.with_columns(user_id=merged, slate_id=slate), items


def many_categories(log, items):
    """Split each category into 250. Simulating 5,000 would take minutes."""
    import polars as pl

    part = pl.int_range(pl.len()).over(pl.col("category").str.extract(r"^(\w+)")) % 250
    suffix, names = "-" + part.cast(str), pl.col("category").str.split("|")
    names = (
        pl.when(names.list.len() > 1)
        .then(names.list.first() + suffix + "|" + names.list.last() + suffix)
        .otherwise(names.list.first() + suffix)
    )
    return log, items.with_columns(category=names)


def long_ids(log, items):
    import polars as pl

    def text(name):
        return ("https://example.com/" + pl.col(name).cast(str).str.zfill(80)).alias(name)

    return log.with_columns(text("user_id"), text("item_id")), items.with_columns(text("item_id"))


# Changes to the world, a change to its tables, and the options of `recommend`.
SHAPES = {
    "2 million rows, 20,000 users and items": ({}, None, ""),
    "A million items": ({"items": 1_000_000}, None, ""),
    "5,000 categories": ({}, many_categories, ""),
    "A user with a million rows": ({}, one_heavy_user, ""),
    "Text ids of 100 characters": ({}, long_ids, ""),
    "n = 100": ({}, None, "-n 100"),
}


def write_changed(change, world, folder):
    import polars as pl

    names = "log.parquet", "items.parquet"
    tables = change(*(pl.read_parquet(world / name) for name in names))
    for name, table in zip(names, tables, strict=True):
        table.write_parquet(folder / name)


def main():
    """Arguments choose the shapes whose names contain them."""
    print("| Shape | Fit, s | CPU s | Peak GB | Recommend, s | CPU s | Peak GB |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        compile_kernels(scratch)
        for name, (settings, change, options) in SHAPES.items():
            if not any(word in name for word in sys.argv[1:] or [""]):
                continue
            world = world_folder(**WORLD | settings)
            if change:
                apart(write_changed, change, world, scratch)
                world = scratch
            fit = run(f"fit log.parquet --items items.parquet --out {scratch}/model", world)
            lists = run(f"recommend model --out lists.parquet {options}", scratch)
            print(f"| {name} | {fit.cells} | {lists.cells} |", flush=True)


if __name__ == "__main__":
    main()
