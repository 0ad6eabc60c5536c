"""`upliftrec predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from upliftrec.cli.console import check_table_output, emit
from upliftrec.cli.options import ModelFile, Out, Threads, file_option
from upliftrec.cli.serving import ContextValues, read_context


def predict(
    model: ModelFile,
    pairs: Annotated[Path, Argument(metavar="PAIRS", help="A table with user_id and item_id.")],
    items: Annotated[Path | None, file_option("Today's catalogue, which adds new items.")] = None,
    recent: Annotated[Path | None, file_option("Impressions since the fit.")] = None,
    at: Annotated[
        str | None, Option("--at", metavar="TIME", help="When the items would be shown.")
    ] = None,
    context: ContextValues = None,
    out: Out = None,
    threads: Threads = None,
) -> None:
    """Add each user's expected clicks, or reward, on each item to a table."""
    check_table_output(out, model, pairs, items, recent)

    from upliftrec.estimator import load

    where = read_context(context)
    emit(load(model).predict(pairs, items=items, recent=recent, at=at, context=where), out)
