"""`upliftrec trial`."""

from typing import Annotated

from typer import Option

from upliftrec.cli.console import check_table_output, emit, say
from upliftrec.cli.options import ModelFile, N, Out, Threads
from upliftrec.cli.report import CandidatesFile, ScoreKind
from upliftrec.cli.serving import ContextValues, read_context
from upliftrec.spelling import respelled


def trial(
    model: ModelFile,
    candidates: CandidatesFile = None,
    score_kind: ScoreKind = "rank",
    n: N = 10,
    lift: Annotated[
        float | None,
        Option(metavar="X", help="The gain to find, such as 0.05. By default the predicted one."),
    ] = None,
    context: ContextValues = None,
    out: Out = None,
    threads: Threads = None,
) -> None:
    """Say what a trial needs and may cost, and what the model's own trial found."""
    check_table_output(out, model, candidates)

    import polars as pl

    from upliftrec.estimator import load

    fitted = load(model, threads)
    plan = fitted.plan_trial(candidates, n, score_kind, lift, context=read_context(context))
    found = fitted.trial
    table = pl.DataFrame({"arm": list(plan.arm_costs), "most_cost": list(plan.arm_costs.values())})
    if found is not None:
        table = table.join(found.table, "arm", "left", maintain_order="left")
    emit(table, out)
    for sentence in () if found is None else (found.summary, *found.cautions):
        say(respelled(sentence))
    say(str(plan))
