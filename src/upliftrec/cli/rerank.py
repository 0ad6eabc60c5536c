"""`upliftrec rerank`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from upliftrec.cli.console import emit
from upliftrec.cli.options import ModelFile, Out, Threads
from upliftrec.cli.serving import serving_keywords, serving_options


@serving_options
def rerank(
    model: ModelFile,
    candidates: Annotated[
        Path, Argument(metavar="CANDIDATES", help="user_id, item_id and score, from any ranker.")
    ],
    serving: dict[str, Any],
    score_kind: Annotated[
        str | None,
        Option(
            metavar="rank|value",
            help="Whether scores only give an order (the default), or are expected values.",
        ),
    ] = None,
    out: Out = None,
    threads: Threads = None,
) -> None:
    """Choose each user's list from another ranker's candidates."""
    keywords = serving_keywords(serving, out, model, candidates)
    if score_kind is not None:
        keywords["score_kind"] = score_kind

    from upliftrec.estimator import load

    emit(load(model).rerank(candidates, **keywords), out)
