"""Figures 4 to 9, each with the numbers behind it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec.reproduction.rows import BASE, Row
from upliftrec.reproduction.store import CUTOFFS
from upliftrec.reproduction.tables import LABELS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SWEEPS = {
    4: ("debias", "propensity exponent γ"),
    7: ("neighbors", "number of neighbours Ks"),
    8: ("bins", "number of treatment bins K"),
    9: ("groups", "number of category groups C"),
}
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7"


class Picture(NamedTuple):
    file: str
    title: str
    frame: pl.DataFrame
    figure: "Figure"


def pictures(
    rows: dict[str, Row], summary: pl.DataFrame, case: dict[str, Any] | None
) -> list[Picture]:
    """The figures whose rows were run, in the paper's order."""
    found = list(_sweeps(rows, summary))
    if "mtef" in rows and "adrf" in rows:
        found.append(_rules(rows, summary))
    if case is not None:
        found.append(_case(case))
    return sorted(found, key=lambda picture: picture.file)


def _canvas(n_rows: int, n_columns: int, height: float) -> tuple["Figure", Any]:
    from matplotlib.figure import Figure

    figure = Figure((8, height), layout="constrained")
    axes = figure.subplots(n_rows, n_columns, squeeze=False)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _shown(summary: pl.DataFrame, serendipity: str) -> list[str]:
    """Accuracy, and a measure of serendipity that this data set has."""
    known = set(summary.drop_nulls("mean")["metric"])
    return [
        "clicks" if "clicks" in known else "recall",
        serendipity if serendipity in known else "rup",
    ]


def _sweeps(rows: dict[str, Row], summary: pl.DataFrame) -> Iterator[Picture]:
    for number, (setting, label) in _SWEEPS.items():
        points = {name: row.change[setting] for name, row in rows.items() if setting in row.change}
        if not points:
            continue
        metrics = _shown(summary, "rup" if number == 4 else "rue")
        values = pl.DataFrame({"method": list(points), setting: list(map(float, points.values()))})
        frame = values.join(summary, "method", maintain_order="left")
        figure, axes = _canvas(1, 2, 3)
        for axis, metric in zip(axes[0], metrics, strict=True):
            for n, colour in zip(CUTOFFS, _COLOURS, strict=False):
                line = frame.filter(n=n, metric=metric)
                x, mean, low, high = (line[c].to_numpy() for c in (setting, "mean", "low", "high"))
                axis.plot(x, mean, "o-", color=colour, markersize=4, label=f"MTEF at {n}")
                axis.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
                base = summary.filter(method=BASE, n=n, metric=metric)["mean"].to_numpy()[0]
                axis.axhline(base, color=colour, linestyle=":", label=f"backend at {n}")
            axis.set(xlabel=label, ylabel=LABELS[metric])
            if setting == "neighbors":
                axis.set_xscale("log")
        figure.legend(
            *axes[0, 0].get_legend_handles_labels(),
            loc="outside upper center",
            ncols=4,
            frameon=False,
        )
        yield Picture(f"figure{number}", f"Figure {number}: MTEF by {label}", frame, figure)


def _rules(rows: dict[str, Row], summary: pl.DataFrame) -> Picture:
    names = {BASE: "backend", "adrf": "ADRF", "mtef": "MTEF"}
    names |= {"dose": "dose"} if "dose" in rows else {}
    frame = summary.filter(pl.col("method").is_in(list(names)))
    figure, axes = _canvas(1, 2, 3)
    for axis, metric in zip(axes[0], _shown(summary, "rue"), strict=True):
        for k, (name, label) in enumerate(names.items()):
            bars = frame.filter(method=name, metric=metric).sort("n")
            mean, low, high = (bars[c].to_numpy() for c in ("mean", "low", "high"))
            x = np.arange(len(CUTOFFS)) + 0.2 * (k - (len(names) - 1) / 2)
            axis.bar(x, mean, 0.18, yerr=[mean - low, high - mean], color=_COLOURS[k], label=label)
        axis.set_xticks(range(len(CUTOFFS)), [f"{LABELS[metric]}@{n}" for n in CUTOFFS])
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return Picture("figure5", "Figure 5: MTEF against ADRF", frame, figure)


def _case(case: dict[str, Any]) -> Picture:
    ctr, slots = np.array(case["ctr"], float), case["slots"]
    groups = np.arange(len(ctr))
    figure, axes = _canvas(1, 2, 1.8 + 0.5 * len(ctr))
    left, right = axes[0]
    left.imshow(ctr, cmap="Greys", vmin=0, vmax=2 * np.nanmax(ctr) or 1, aspect="auto")
    for (group, count), value in np.ndenumerate(ctr):
        left.text(
            count, group, "–" if np.isnan(value) else f"{value:.2f}", ha="center", va="center"
        )
    left.set(xlabel="slots of five", ylabel="group", yticks=groups, title="Estimated click rate")
    for k, (name, counts) in enumerate(slots.items()):
        label = name if name == "test clicks" else f"{name} (hits: {case['hits'][name]})"
        right.barh(groups + 0.2 * (k - 1.5), counts, 0.18, color=_COLOURS[k], label=label)
    right.set_yticks(groups, [f"MTEF {effect:+.2f}" for effect in case["effect"]])
    right.set(xlabel="slots of five", ylim=left.get_ylim(), title="Slots for each group")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    frame = pl.DataFrame(
        {
            "group": groups,
            **{f"ctr_{count}": column for count, column in enumerate(ctr.T)},
            "marginal_effect": case["effect"],
            **{f"slots_{name.lower().replace(' ', '_')}": x for name, x in slots.items()},
        }
    )
    title = f"Figure 6: the top five for user {case['user']}"
    return Picture("figure6", title, frame.fill_nan(None), figure)
