"""`upliftrec data`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from upliftrec.cli.console import say

_NAMES = (
    "coat, kuairec, kuairand, ranklens or movielens. From your own copy: yahoo, mind or ebnerd."
)
_OPTIONS = {
    "ranklens": ("--category", "genres"),
    **dict.fromkeys(["coat", "yahoo", "movielens"], ("--rating", "rating", "--threshold", "4")),
}
"""What `fit` needs to be told."""


def data(
    dataset: Annotated[str, Argument(help=_NAMES)],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the prepared tables.")],
    data: Annotated[
        Path | None,
        Option(metavar="PATH", help="Your copy of the release, a folder or the archive."),
    ] = None,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="Download the archive from a mirror.")
    ] = None,
    cache: Annotated[
        Path | None, Option(metavar="DIR", help="Keep downloads here, not in your cache folder.")
    ] = None,
) -> None:
    """Download, verify and prepare a public data set."""
    from upliftrec.datasets.prepare import write_tables
    from upliftrec.datasets.readers import load
    from upliftrec.datasets.sources import source_of

    source, out = source_of(dataset), out.expanduser()
    tables = load(dataset, data and data.expanduser(), cache=cache, url=url)
    written = write_tables(tables, out)
    parts = {"logged": tables.log, "unbiased": tables.random, "held-out": tables.validation}
    counts = " and ".join(f"{len(x):,} {kind}" for kind, x in parts.items() if x is not None)
    say(f"{source.title}: {source.credit}")
    say(f"Wrote {', '.join(path.name for path in written)} to {out}: {counts} impressions.")
    files = written[:1] if tables.original else [written[0], "--items", out / "items.parquet"]
    words = ["upliftrec", "fit", *files, *_OPTIONS.get(dataset, ()), "--out", out / "model"]
    say(f"Next: {shlex.join(map(str, words))}")
