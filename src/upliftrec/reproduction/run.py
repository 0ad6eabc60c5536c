"""`reproduce`: plan the rows, run them in parallel, and write the results."""

import logging
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from upliftrec._native.threads import thread_count
from upliftrec.data.files import FilePath
from upliftrec.data.forks import require_polars
from upliftrec.errors import InputError, import_extra
from upliftrec.progress import track
from upliftrec.reproduction.dataset import load_dataset
from upliftrec.reproduction.experiment import Experiment
from upliftrec.reproduction.measure import Done
from upliftrec.reproduction.output import write_results
from upliftrec.reproduction.rows import PLAIN, Row, as_row, choose_rows, obstacle, variants
from upliftrec.reproduction.runner import run_rows
from upliftrec.reproduction.settings import AUTHORS, BACKEND

logger = logging.getLogger("upliftrec")

# A row may need the results of earlier phases.
_PHASES = ("backend", "dose"), ("policy", "mtef", "adrf"), ("variant", "case")


def reproduce(
    dataset: str,
    out: FilePath,
    *,
    data: FilePath | None = None,
    protocol: str | None = None,
    methods: Sequence[object] | None = None,
    backend: object = None,
    candidates: str = "all",
    trials: int | None = None,
    seeds: int | None = None,
    quick: bool = False,
    jobs: int | None = None,
    device: str = "cpu",
) -> pl.DataFrame:
    """Run the paper's experiments, write them into `out`, and return each method's metrics.

    Work that `out` already holds is reused, so calling it again resumes.

    Args:
        dataset: coat, kuairec, kuairand, yahoo or simulated.
        data: The data set's folder or archive. Without it, the data set is downloaded.
        protocol: "authors", the default for the paper's data sets, or "fair".
        methods: Names, "all", and your own backends or policies: classes, objects or
            "mypackage:Mine". A class with a `space` attribute is tuned over it.
        backend: The backend that the re-rankers build on, in place of the protocol's.
        candidates: "all" items, or only those "observed" in the unbiased part.
        trials: For each method that is tuned. The default is 20.
        seeds: How many repeats. The default is 1 for "authors" and 5 for "fair".
        quick: Run everything briefly, to check that it works. The figures mean nothing.
        jobs: Processes to run at once. The default is one for each core.
        device: Where PyTorch trains.
    """
    require_polars()
    protocol = _checked_protocol(dataset, protocol)
    if candidates not in ("all", "observed"):
        raise InputError(f"candidates is '{candidates}'. Use all or observed.")
    for name, count in {"trials": trials, "seeds": seeds, "jobs": jobs}.items():
        if count is not None and count < 1:
            raise InputError(f"{name} is {count}. Give 1 or more.")
    rows = choose_rows(
        methods.split(",") if isinstance(methods, str) else methods, protocol == "fair"
    )
    bases = _bases(dataset, protocol, backend)
    if any(row.kind not in _PHASES[0] for row in rows):
        rows = [base for base in bases if base.name not in [row.name for row in rows]] + rows
    import_extra("optuna", "paper")

    loaded = load_dataset(dataset, None if data is None else Path(data).expanduser(), quick)
    if candidates == "observed":
        loaded = loaded.observed_only()
    names = [row.name for row in rows]
    rows += variants(loaded, names) if "mtef" in names else []
    skipped = {row.name: reason for row in rows if (reason := obstacle(row, loaded))}
    runnable = [row for row in rows if row.name not in skipped]
    if not runnable or any(base.name in skipped for base in bases):
        name, reason = next(iter(skipped.items()))
        raise InputError(f"This data cannot feed {name}: {reason}. Choose other methods or data.")

    folder = Path(out).expanduser()
    experiment = Experiment(
        loaded,
        protocol,
        trials or (2 if quick else 20),
        range(seeds or (5 if protocol == "fair" and not quick else 1)),
        quick,
        device,
        folder / "cache",
        tuple(base.name for base in bases),
    )
    experiment.split(0)  # Refuse data that cannot be split before anything is written.
    experiment.cache.mkdir(parents=True, exist_ok=True)
    done = _run(experiment, runnable, jobs or thread_count())
    summary = write_results(experiment, done, skipped, folder)
    logger.info(f"Wrote {folder / 'results.md'}, with its tables, figures and splits.")
    return summary


def _checked_protocol(dataset: str, protocol: str | None) -> str:
    if protocol not in (None, "authors", "fair"):
        raise InputError(f"There is no protocol '{protocol}'. Use authors or fair.")
    if protocol == "authors" and dataset not in AUTHORS:
        raise InputError(
            f"The authors' protocol covers only {', '.join(AUTHORS)}. Use the fair protocol."
        )
    return protocol or ("authors" if dataset in AUTHORS else "fair")


def _bases(dataset: str, protocol: str, backend: object) -> list[Row]:
    if backend is None:
        return [as_row(BACKEND[dataset])] if protocol == "authors" else PLAIN
    row = as_row(backend)
    if row.kind != "backend" or row.random_share:
        raise InputError(
            f"{row.name} cannot be the backend. Choose one that scores items from the biased log "
            "alone, such as mf or als."
        )
    return [row]


def _run(experiment: Experiment, rows: list[Row], jobs: int) -> Done:
    """Each seed's rows with their results, in the order of `rows`."""
    from joblib import Parallel, delayed

    done: Done = {seed: {} for seed in experiment.seeds}
    for number, kinds in enumerate(_PHASES, 1):
        batches: dict[str, list[Row]] = {}
        for row in rows:
            if row.kind in kinds:
                batches.setdefault(_batch(row), []).append(row)
        tasks = [
            delayed(run_rows)(experiment, seed, batch, dict(done[seed]))
            for seed in done
            for batch in batches.values()
        ]
        # Read-only memory maps would make Numba compile every kernel a second time.
        pool = Parallel(jobs, return_as="generator_unordered", max_nbytes=None, batch_size=1)
        stage = f"Experiments, part {number} of {len(_PHASES)}"
        for seed, results in track(pool(tasks), stage, len(tasks)):
            done[seed] |= results
    return {seed: {row.name: done[seed][row.name] for row in rows} for seed in done}


def _batch(row: Row) -> str:
    """Rows that share the paper's stages run in one process, which computes them once."""
    alone = row.kind in ("backend", "dose", "policy") or "history_share" in row.change
    return row.name if alone else ""
