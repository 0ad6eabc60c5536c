"""`upliftrec recommend`."""

from typing import Any

from upliftrec.cli.console import emit
from upliftrec.cli.options import ForUsers, ModelFile, Out, Threads
from upliftrec.cli.serving import say_next_step, serving_keywords, serving_options


@serving_options()
def recommend(
    model: ModelFile,
    serving: dict[str, Any],
    for_users: ForUsers = None,
    out: Out = None,
    threads: Threads = None,
) -> None:
    """Make a list for every user of the log, or for some users."""
    keywords = serving_keywords(serving, out, model, for_users)

    from upliftrec.estimator import load

    emit(load(model).recommend(for_users, **keywords), out)
    say_next_step(keywords)
