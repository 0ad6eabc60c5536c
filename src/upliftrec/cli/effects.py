"""`upliftrec effects`."""

from upliftrec.cli.console import check_table_output, emit
from upliftrec.cli.options import ForUsers, ModelFile, Out, Threads


def effects(
    model: ModelFile, for_users: ForUsers = None, out: Out = None, threads: Threads = None
) -> None:
    """Show how each category's click rate, or reward, responds to its share of a list."""
    check_table_output(out, model, for_users)

    from upliftrec.estimator import load

    emit(load(model).effects(for_users), out)
