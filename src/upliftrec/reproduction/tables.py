"""Tables 1 to 5 and the significance tests, as Markdown."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec.reproduction.dataset import Dataset
from upliftrec.reproduction.published import STATISTICS
from upliftrec.reproduction.rows import BASE, PLAIN, ROWS, WITH_RANDOM_DATA, Row
from upliftrec.reproduction.store import CUTOFFS

LABELS = {
    "clicks": "True clicks",
    "recall": "Recall",
    "ndcg": "NDCG",
    "rue": "RUE",
    "rup": "RUP",
    "rup_published": "RUP as published",
}


class Table(NamedTuple):
    file: str
    title: str
    frame: pl.DataFrame
    text: str


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def statistics(dataset: Dataset) -> Table:
    log = dataset.training.log
    clicks = int(np.count_nonzero(log.outcome))
    rest = None if dataset.clicks_only else len(log) - clicks
    density = None if rest is None else len(log) / (log.n_users * log.n_items)
    counts = log.n_users, log.n_items, clicks, rest
    cells = ["–" if x is None else f"{x:,}" for x in counts] + [
        f"{density:.1%}" if density else "–"
    ]
    header = ["Users", "Items", "Training clicks", "Training non-clicks", "Density"]
    paper = STATISTICS.get(dataset.name)
    frame = pl.DataFrame(
        {"statistic": header, "value": [*counts, density], "published": paper}, strict=False
    )
    rows = [["Ours", *cells]] + ([["Published", *paper]] if paper else [])
    return Table("table1", "Table 1: the data", frame, markdown(["", *header], rows))


def comparisons(rows: dict[str, Row], summary: pl.DataFrame, tests: pl.DataFrame) -> list[Table]:
    """Tables 2 to 5 and the tests, leaving out any whose own rows were not run."""
    lent = [row.name for row in WITH_RANDOM_DATA if row.name in rows]
    main = [
        name for name, row in rows.items() if (name in ROWS or row.version) and name not in lent
    ]
    pairs = [
        x for row in PLAIN if f"mtef-{row.name}" in rows for x in (row.name, f"mtef-{row.name}")
    ]
    shares = [name for name, row in rows.items() if "history_share" in row.change]
    beside = [name for name in ("mf", "fm", "mtef", "dose") if name in rows]
    tables = [
        Table(
            f"table{number}",
            f"Table {number}: {title}",
            summary.filter(pl.col("method").is_in(names)),
            "\n\n".join(_at(n, [rows[name] for name in names], summary, tests) for n in CUTOFFS),
        )
        for number, title, names in [
            (2, "all methods", main),
            (3, "MTEF on each backend's scores", pairs),
            (4, "methods that train on randomly exposed data", lent and beside + lent),
            (5, "MTEF by dividing ratio λ", shares),
        ]
        if names
    ]
    if len(tests):
        title = "Significance: t-tests of each user's gain over the paper's best baseline here"
        tables.append(Table("significance", title, tests, _tests(rows, tests)))
    return tables


def _at(n: int, rows: list[Row], summary: pl.DataFrame, tests: pl.DataFrame) -> str:
    cells = {(x["method"], x["metric"]): x for x in summary.filter(n=n).iter_rows(named=True)}
    starred = {
        (x["method"], x["metric"])
        for x in tests.iter_rows(named=True)
        if x["n"] == n and x["difference"] > 0 and x["p_value"] < 0.05
    }
    has_paper = summary["published"].is_not_null().any()
    metrics = [x for x in LABELS if (rows[0].name, x) in cells and (has_paper or "_" not in x)]

    def cell(method: str, metric: str) -> str:
        mean, paper = (cells[method, metric][x] for x in ("mean", "published"))
        text = "–" if mean is None else f"{mean:.4f}" + "\\*" * ((method, metric) in starred)
        return text if paper is None else f"{text} ({paper:.4f})"

    header = ["Method", *(f"{LABELS[x]}@{n}" for x in metrics)]
    lines = [[row.title, *(cell(row.name, x) for x in metrics)] for row in rows]
    if (BASE, "recall") in cells:
        header.append(f"{LABELS[metrics[0]]} minus the backend's")
        for line, row in zip(lines, rows, strict=True):
            line.append(_difference(cells[row.name, metrics[0]]))
    return markdown(header, lines)


def _difference(x: dict[str, Any]) -> str:
    if x["difference"] is None or np.isnan(x["difference"]):
        return "–"
    return f"{x['difference']:+.4f} [{x['difference_low']:+.4f}, {x['difference_high']:+.4f}]"


def _tests(rows: dict[str, Row], tests: pl.DataFrame) -> str:
    lines = [
        [
            rows[x["method"]].title,
            f"{LABELS[x['metric']]}@{x['n']}",
            rows[x["against"]].title,
            _difference(x),
            f"{x['p_value']:.2g}",
        ]
        for x in tests.iter_rows(named=True)
    ]
    return markdown(["Method", "Metric", "Best baseline", "Difference", "p"], lines)
