"""Write a run's page, tables, figures, splits, lists and per-user metrics."""

import json
from pathlib import Path

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.files import atomic
from upliftrec.data.output import write_table
from upliftrec.reproduction.dataset import TITLES
from upliftrec.reproduction.experiment import Experiment
from upliftrec.reproduction.figures import pictures
from upliftrec.reproduction.measure import Done, Scores, base_of, lists_table, per_user
from upliftrec.reproduction.rows import ROWS
from upliftrec.reproduction.tables import comparisons, statistics

# What a run writes only if it has the rows. An earlier run's would pass for this one's.
_OPTIONAL = [
    *(f"table{number}.csv" for number in range(2, 6)),
    *(f"figure{number}.{kind}" for number in range(4, 10) for kind in ("csv", "png")),
    "significance.csv",
]


def write_results(
    experiment: Experiment, done: Done, skipped: dict[str, str], out: Path
) -> pl.DataFrame:
    """Write everything, and return the summary of every method and metric."""
    users = per_user(experiment, done)
    scores = Scores(experiment, done, users)
    summary, runs = scores.summary(), _runs(done)
    tables = [statistics(experiment.dataset)]
    tables += comparisons(scores.rows, summary, scores.significance())
    case = next((result.case for _, result in done[0].values() if result.case), None)
    figures = pictures(scores.rows, summary, case)

    for name in _OPTIONAL:
        (out / name).unlink(missing_ok=True)
    page = _introduction(experiment, done, runs, skipped)
    for table in tables:
        write_table(table.frame, out / f"{table.file}.csv")
        page += [f"## {table.title}", table.text]
    for picture in figures:
        write_table(picture.frame, out / f"{picture.file}.csv")
        with atomic(out / f"{picture.file}.png") as draft:
            picture.figure.savefig(draft, dpi=110)
        page += [f"## {picture.title}", f"![{picture.title}]({picture.file}.png)"]
    write_table(summary, out / "summary.csv")
    write_table(runs, out / "runs.csv")
    write_table(users, out / "per_user.parquet")
    _write_splits_and_lists(experiment, done, out)
    with atomic(out / "results.md") as draft:
        draft.write_text("\n\n".join(page) + "\n", encoding="utf-8")
    return summary


def _runs(done: Done) -> pl.DataFrame:
    return pl.DataFrame(
        [
            {
                "method": name,
                "seed": seed,
                "validation_recall": result.validation,
                "reranks": result.base,
                "trials": result.trials,
                "cpu_seconds": round(result.seconds, 2),
                "device": result.device,
                "settings": json.dumps(result.settings),
            }
            for seed, results in done.items()
            for name, (_, result) in results.items()
            if result.lists
        ],
        infer_schema_length=None,
    )


def _introduction(
    experiment: Experiment, done: Done, runs: pl.DataFrame, skipped: dict[str, str]
) -> list[str]:
    dataset, rows = experiment.dataset, {name: x[0] for name, x in done[0].items()}
    available = dataset.training.catalog.available
    protocol = "the authors' protocol" if experiment.protocol == "authors" else "the fair protocol"
    facts = [
        f"Test users: {len(experiment.split(0).users):,}. "
        f"Candidates: {available.sum():,} of the {len(available):,} items.",
        f"Seeds: {len(done)}. Trials for each tuned method: up to {runs['trials'].max()!s}.",
    ]
    if bases := [rows[base].title for results in done.values() if (base := base_of(results))]:
        facts.append(f"The backend that is re-ranked, by seed: {', '.join(bases)}.")
    # The methods that train on random data validate on fewer clicks, so they cannot be compared.
    rivals = [x for x, row in rows.items() if (x in ROWS or row.version) and not row.random_share]
    if rivals:
        means = {
            x: np.mean([results[x][1].validation for results in done.values()]) for x in rivals
        }
        pick = max(means, key=means.__getitem__)
        facts.append(
            f"Validation picks {rows[pick].title}, with Recall@10 {means[pick]:.4f} there."
        )
    for reason in dict.fromkeys(skipped.values()):
        names = ", ".join(name for name, why in skipped.items() if why == reason)
        facts.append(f"Not run, because {reason}: {names}.")
    warning = ["**A quick run, to check that everything works. The figures mean nothing.**"]
    return [
        f"# {TITLES[dataset.name]}, under {protocol}",
        *(warning if experiment.quick else []),
        "\n".join(f"- {fact}" for fact in facts),
        "Figures are means over test users. The paper's, from the authors' protocol and the full "
        "catalogue, follow in parentheses. Square brackets, bands and whiskers are 95% intervals "
        "over users. A star marks a gain over the best of the paper's baselines at p < 0.05.",
    ]


def _write_splits_and_lists(experiment: Experiment, done: Done, out: Path) -> None:
    dataset, log = experiment.dataset, experiment.dataset.training.log

    def pairs(user: Ints, item: Ints) -> pl.DataFrame:
        return pl.DataFrame({"user_id": dataset.user_ids[user], "item_id": dataset.item_ids[item]})

    splits, lists = [], []
    for seed, results in done.items():
        split = experiment.split(seed)
        for part, clicks in {"validation": split.validation, "test": split.test}.items():
            splits.append(
                pairs(clicks.rows, clicks.values).with_columns(seed=seed, part=pl.lit(part))
            )
        lists += [
            lists_table(dataset, split.users, items).with_columns(
                method=pl.lit(name), seed=seed, n=n
            )
            for name, (row, result) in results.items()
            for n, items in result.lists.items()
            if row.kind != "variant"
        ]
    train = pairs(log.user, log.item).with_columns(click=(log.outcome > 0).astype(np.int8))
    write_table(train, out / "train.parquet")
    write_table(pl.concat(splits), out / "splits.parquet")
    write_table(pl.concat(lists), out / "lists.parquet")
