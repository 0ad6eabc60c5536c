"""`upliftrec effects`."""

from typing import Annotated, Any

from typer import Option

from upliftrec.cli.console import check_table_output, emit
from upliftrec.cli.options import ForUsers, ModelFile, Out, Threads
from upliftrec.cli.serving import ContextValues, read_context


def effects(
    model: ModelFile,
    of: Annotated[
        str,
        Option(
            "--of", metavar="EFFECT", help="share, age, repeats, boredom, neighbours or facets."
        ),
    ] = "share",
    for_users: ForUsers = None,
    context: ContextValues = None,
    out: Out = None,
    threads: Threads = None,
) -> None:
    """Show how clicks, or rewards, respond to a category's share of a list, or to the past."""
    check_table_output(out, model, for_users)

    from upliftrec.estimator import load

    effect: Any = of  # The library checks it, as it does for any caller.
    emit(load(model).effects(for_users, of=effect, context=read_context(context)), out)
