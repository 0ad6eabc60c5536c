"""`upliftrec data`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from upliftrec.cli.console import say


def data(
    dataset: Annotated[str, Argument(help="coat, kuairec, kuairand or yahoo.")],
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

    source = source_of(dataset)
    tables = load(dataset, data, cache=cache, url=url)
    written = write_tables(tables, out)
    say(f"{source.title}: {source.credit}")
    say(
        f"Wrote {', '.join(path.name for path in written)} to {out}: "
        f"{len(tables.log):,} logged and {len(tables.random):,} unbiased impressions."
    )
