"""`upliftrec rerank`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from upliftrec.cli.console import emit
from upliftrec.cli.options import ModelFile, Out, Threads
from upliftrec.cli.serving import say_next_step, serving_keywords, serving_options


@serving_options(candidates=True)
def rerank(
    model: ModelFile,
    candidates: Annotated[
        Path, Argument(metavar="CANDIDATES", help="user_id, item_id and score, from any ranker.")
    ],
    serving: dict[str, Any],
    out: Out = None,
    threads: Threads = None,
) -> None:
    """Choose a list for each user and slate_id from another ranker's candidates."""
    keywords = serving_keywords(serving, out, model, candidates, candidates=True)

    from upliftrec.estimator import load

    emit(load(model).rerank(candidates, **keywords), out)
    say_next_step(keywords)
