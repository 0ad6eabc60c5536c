"""`upliftrec simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from upliftrec.cli.config import read_settings
from upliftrec.cli.console import emit, say
from upliftrec.cli.options import Config, Seed, Set, Threads
from upliftrec.errors import InputError
from upliftrec.presets import PRESETS


def simulate(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the world's tables here.")
    ] = None,
    lists: Annotated[
        Path | None,
        Option(metavar="FILE", help="Score these lists in the world that --config describes."),
    ] = None,
    preset: Annotated[
        str,
        Option(metavar="NAME", help=f"One of {', '.join(PRESETS)}."),
    ] = "default",
    config: Config = None,
    set: Set = None,
    format: Annotated[str, Option(metavar="NAME", help="csv or parquet.")] = "csv",
    candidates: Annotated[int, Option(metavar="N", min=1, help="Candidates for each user.")] = 200,
    sample: Annotated[
        int, Option(metavar="N", min=1, help="The most users to rank, or to score lists for.")
    ] = 10_000,
    seed: Seed = None,
    threads: Threads = None,
) -> None:
    """Make a log whose truth is known, or score lists against that truth."""
    if (out is None) == (lists is None):
        raise InputError("Give either --out DIR to write a world, or --lists FILE to score lists.")
    if lists is not None and config is None:
        raise InputError(
            "--lists needs the world that they were made for: --config DIR/world.toml."
        )
    settings = {"preset": preset} | read_settings(config, set)
    if seed is not None:
        settings["seed"] = seed

    from upliftrec import simulation

    world = simulation.simulate(**settings)
    if out is None:
        emit(world.compare(lists, sample))
    else:
        simulation.write_world(world, out, format, candidates, sample)
        say(f"Simulated {world.settings.users:,} users, and wrote their tables to {out}.")
