"""`upliftrec report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from upliftrec.cli.console import say
from upliftrec.cli.options import ModelFile, N, Threads
from upliftrec.cli.serving import ContextValues, read_context
from upliftrec.data.files import check_output

CandidatesFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Your ranker's candidates, to compare with the lists that you serve today.",
    ),
]
ScoreKind = Annotated[
    str,
    Option(metavar="rank|value", help="Whether their scores only give an order, or are values."),
]


def report(
    model: ModelFile,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    log: Annotated[
        Path | None,
        Option(
            "--log", metavar="FILE", help="Impressions to check the model on, ideally newer ones."
        ),
    ] = None,
    candidates: CandidatesFile = None,
    score_kind: ScoreKind = "rank",
    for_user: Annotated[str | None, Option(metavar="ID", help="Explain this user's list.")] = None,
    n: N = 10,
    context: ContextValues = None,
    threads: Threads = None,
) -> None:
    """Write one offline page on whether to turn a model on."""
    check_output(out, (model, log, candidates))

    from upliftrec import reporting

    page = reporting.report(
        model, log=log, candidates=candidates, for_user=for_user, n=n, score_kind=score_kind,
        context=read_context(context),
    )  # fmt: skip
    page.save(out)
    say(f"Wrote {out}.")
    say(str(page.decision))
