"""`upliftrec experiment`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from upliftrec.cli.console import check_table_output, emit, say
from upliftrec.cli.options import LogFile, N, Out, Threads, file_option, log_options
from upliftrec.cli.report import CandidatesFile, ScoreKind
from upliftrec.errors import InputError


@log_options
def experiment(
    log: LogFile,
    arm: Annotated[str, Option(metavar="COLUMN", help="The column that names each row's arm.")],
    columns: dict[str, Any],
    control: Annotated[
        str | None,
        Option(metavar="ARM", help="The control, unless it is called control, A, 0 or the like."),
    ] = None,
    split: Annotated[
        list[str] | None,
        Option(metavar="ARM=SIZE", help="An arm's planned size, if they are unequal. Repeatable."),
    ] = None,
    before: Annotated[
        Path | None, file_option("A log from before the test, which narrows the intervals.")
    ] = None,
    guardrails: Annotated[
        str | None,
        Option(
            metavar="A,B=lower",
            help="Other columns that must not get worse. Add =lower where less is better.",
        ),
    ] = None,
    looks: Annotated[
        int, Option(metavar="K", help="How many times you may look, such as the test's days.")
    ] = 1,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="The model under test, for its predicted lift."),
    ] = None,
    candidates: CandidatesFile = None,
    score_kind: ScoreKind = "rank",
    n: N = 10,
    out: Out = None,
    threads: Threads = None,
) -> None:
    """Measure the lift in an A/B test's log, with errors clustered by user."""
    check_table_output(out, log, before, model, candidates)
    sizes = dict(map(_size, split or ()))

    from upliftrec.estimator import load
    from upliftrec.evaluation import experiments

    result = experiments.experiment(
        log,
        arm,
        control=control,
        split=sizes,
        before=before,
        guardrails=dict(map(_guardrail, guardrails.split(","))) if guardrails else None,
        looks=looks,
        model=None if model is None else load(model),
        candidates=candidates,
        n=n,
        score_kind=score_kind,
        **columns,
    )
    emit(result.table, out)
    say(result.summary)


def _guardrail(text: str) -> tuple[str, Any]:
    name, equals, better = text.rpartition("=")
    return (name.strip(), better.strip()) if equals else (text.strip(), "higher")


def _size(text: str) -> tuple[str, float]:
    name, _, size = text.rpartition("=")
    try:
        return name, float(size.removesuffix("%"))
    except ValueError:
        raise InputError(
            f"--split {text} is not ARM=SIZE. Write --split control=90, say."
        ) from None
