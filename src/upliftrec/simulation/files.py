"""Write a world's tables to a folder."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from upliftrec.data.files import FilePath, atomic, check_output
from upliftrec.data.output import write_table, write_toml
from upliftrec.errors import InputError
from upliftrec.simulation.world import World

FORMATS = ("csv", "parquet")


def write_world(
    world: World, folder: FilePath, format: str = "csv", candidates: int = 200, sample: int = 10_000
) -> None:
    """Write the log, items, catalog, curves, the first `sample` users' candidates and world.toml.

    The log is never in memory as a whole.
    """
    if format not in FORMATS:
        raise InputError(f"There is no format '{format}'. Use {' or '.join(FORMATS)}.")
    folder = Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the world's tables.")
    folder.mkdir(parents=True, exist_ok=True)
    names = ("log", "items", "catalog", "curves", "candidates")
    log, *others = (folder / f"{name}.{format}" for name in names)
    for path in (log, *others):
        if path.exists() and not (folder / "world.toml").exists():
            raise InputError(
                f"{path} exists and is not from a simulated world, so it stays. "
                "Name another folder."
            )
        check_output(path)
    ranked = world.candidates(candidates, range(min(sample, world.settings.users)))
    write_toml(world.settings.model_dump(), folder / "world.toml")
    _write_parts(world.log_parts(), log)
    for table, path in zip(
        (world.items, world.catalog, world.curves(), ranked), others, strict=True
    ):
        write_table(table, path)


def _write_parts(parts: Iterable[pl.DataFrame], path: Path) -> None:
    with atomic(path) as draft, TemporaryDirectory(dir=path.parent, prefix=".") as spool:
        try:
            files = []
            for k, part in enumerate(parts):
                files.append(Path(spool, f"{k}.arrow"))
                part.write_ipc(files[-1], compression="lz4")
            log = pl.scan_ipc(files)
            log.sink_csv(draft) if path.suffix == ".csv" else log.sink_parquet(draft)
        except pl.exceptions.ComputeError as error:  # How Polars reports a full disk.
            raise OSError(str(error)) from error
