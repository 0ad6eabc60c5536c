"""`upliftrec evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from upliftrec.cli.console import check_table_output, emit
from upliftrec.cli.options import ItemsFile, N, Out, Threads, log_options
from upliftrec.errors import InputError


@log_options
def evaluate(
    lists: Annotated[Path, Argument(metavar="LISTS", help="user_id, item_id and rank.")],
    truth: Annotated[Path, Argument(metavar="TRUTH", help="Held-out clicks, or a held-out log.")],
    columns: dict[str, Any],
    log: Annotated[
        Path | None, Option("--log", metavar="FILE", help="The training log, for RUE and RUP.")
    ] = None,
    items: ItemsFile = None,
    against: Annotated[
        Path | None, Option("--against", metavar="FILE", help="Other lists to compare with.")
    ] = None,
    n: N = 10,
    per_user: Annotated[bool, Option("--per-user", help="Give each user's values.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    out: Out = None,
    threads: Threads = None,
) -> None:
    """Score lists against held-out clicks, with 95% intervals over users."""
    if as_json and (out is not None or per_user):
        raise InputError("--json prints the summary. Leave it out with --out or --per-user.")
    check_table_output(out, lists, truth, log, items, against)

    from upliftrec import evaluation

    table = evaluation.evaluate(
        lists, truth, log=log, items=items, against=against, n=n, per_user=per_user, **columns
    )
    if as_json:
        print(json.dumps({row.pop("metric"): row for row in table.to_dicts()}, indent=2))
    else:
        emit(table, out)
