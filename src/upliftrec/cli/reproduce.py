"""`upliftrec reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def _count(help: str) -> object:
    return Option(metavar="N", min=1, help=help, show_default=False)


def reproduce(
    dataset: Annotated[str, Argument(help="coat, kuairec, kuairand, yahoo or simulated.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the results. Run again to resume.")
    ],
    data: Annotated[
        Path | None, Option(metavar="DIR", help="The data set as released. Default: download it.")
    ] = None,
    protocol: Annotated[
        str | None,
        Option(
            metavar="NAME", help="authors (their split and settings) or fair (all tuned alike)."
        ),
    ] = None,
    methods: Annotated[
        str | None,
        Option(metavar="A,B", help="Names, all, and your own as mypackage:Mine. Default: all."),
    ] = None,
    backend: Annotated[
        str | None, Option(metavar="NAME", help="The backend that the re-rankers build on.")
    ] = None,
    candidates: Annotated[
        str, Option(metavar="WHICH", help="all items, or those observed in the unbiased part.")
    ] = "all",
    trials: Annotated[int | None, _count("Trials for each tuned method. Default: 20.")] = None,
    seeds: Annotated[int | None, _count("Repeats. Default: 1 for authors, 5 for fair.")] = None,
    quick: Annotated[
        bool, Option("--quick", help="Run everything briefly, to check that it works.")
    ] = False,
    jobs: Annotated[int | None, _count("Processes at once. Default: one for each core.")] = None,
    device: Annotated[str, Option(metavar="NAME", help="Where PyTorch trains: cpu, cuda.")] = "cpu",
) -> None:
    """Run the paper's experiments, and write its tables and figures."""
    from upliftrec.reproduction.run import reproduce

    reproduce(
        dataset,
        out,
        data=data,
        protocol=protocol,
        methods=None if methods is None else [x.strip() for x in methods.split(",") if x.strip()],
        backend=backend,
        candidates=candidates,
        trials=trials,
        seeds=seeds,
        quick=quick,
        jobs=jobs,
        device=device,
    )
