"""The report's charts. Each is narrow enough to read on a phone."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.arms import MODEL, MOST_PERCENT, SUGGESTED
from upliftrec.methods.change import Change
from upliftrec.methods.curves import PastCurve
from upliftrec.methods.protocol import SHARES
from upliftrec.methods.trial import Trial
from upliftrec.methods.verdict import Verdict
from upliftrec.model.explain import Explanation
from upliftrec.reporting.facts import Curve, Facts, Words
from upliftrec.reporting.labels import short_labels
from upliftrec.stats.lift import Lift

# Distinguishable with any colour vision. On the page, the variables of report.css replace them.
COLOURS = {
    "blue": "#1f64ad", "orange": "#c8681a", "grey": "#98a2b0", "pale": "#eceef1",
    "text": "#3d4654", "line": "#dfe3e8", "paper": "#ffffff",
}  # fmt: skip
BLUE, ORANGE, GREY, PALE, INK, LINE, PAPER = COLOURS.values()
MOST_ROWS = 15
FITS = {"sequential": "By users' past", "within users": "Within each user"}
ARMS = {MODEL: "The model", SUGGESTED: "With unproven curves"} | {
    arm: f"At most {percent}% a category" for arm, percent in MOST_PERCENT.items()
}
_WIDTH = 4.1
_HOURS = np.array([0, 1, 3, 8, 24, 72, 240, 720, 2400, 7200])


def gain(verdict: Verdict, with_checks: bool = True) -> Figure:
    lifts = {"Measured": verdict.trial and verdict.gain, "Predicted": verdict.predicted}
    if with_checks:
        lifts |= {FITS.get(name, name.capitalize()): x for name, x in verdict.checks.items()}
    drawn = {name: lift for name, lift in lifts.items() if lift}
    return _intervals(drawn, next(iter(drawn)))


def arms(trial: Trial) -> Figure:
    lifts = {ARMS[arm.name]: arm.lift for arm in trial.arms if arm.lift}
    return _intervals(lifts, ARMS[trial.best] if trial.outcome == "gain" else None)


def _intervals(lifts: dict[str, Lift], marked: str | None) -> Figure:
    figure, axes = _rows(list(lifts), 0.36)
    for row, (name, lift) in enumerate(lifts.items()):
        colour = BLUE if name == marked else GREY
        axes.plot([lift.low, lift.high], [row, row], color=colour, lw=3, solid_capstyle="round")
        axes.plot(lift.value, row, "o", color=colour, ms=9, mec=PAPER)
    axes.axvline(0, color=INK, lw=1)
    _percent(axes.xaxis, 4)
    return figure


def curve(curve: Curve, words: Words) -> Figure:
    # There may be dozens of these, and fixed margins halve the time that each takes.
    figure = Figure((2.3, 1.7))
    axes = _style(figure.add_axes((0.19, 0.15, 0.72, 0.81)))
    for start, stop in np.flatnonzero(np.diff(np.r_[0, ~curve.supported, 0])).reshape(-1, 2):
        axes.axvspan(SHARES[start] - 0.05, SHARES[stop - 1] + 0.05, color=PALE, lw=0, zorder=0)
    axes.fill_between(SHARES, curve.low, curve.high, color=BLUE, alpha=0.16, lw=0)
    axes.plot(SHARES, curve.ctr, color=GREY, lw=1.2)
    axes.plot(SHARES, np.where(curve.supported, curve.ctr, np.nan), ".-", color=BLUE, lw=2, ms=4)
    shown = [curve.ctr, curve.high[curve.supported].clip(0, 2 * curve.ctr.max())]
    if curve.naive is not None:
        axes.plot(SHARES, curve.naive, ".--", color=ORANGE, lw=1.3, ms=3)
        shown.append(curve.naive)
    axes.axvline(curve.before, color=INK, lw=1, ls=":", clip_on=False)
    if curve.after is not None:
        axes.plot(curve.after, 0, "^", color=BLUE, ms=7, clip_on=False, zorder=5)
    axes.set(xlim=(0, 1), ylim=(0, 1.1 * np.nanmax(np.concatenate(shown)) or 1))
    axes.set_xticks([0, 0.5, 1], ["0", "50%", "100%"])
    _outcome(axes.yaxis, words, 4)
    return figure


def past(curve: PastCurve) -> Figure:
    figure = Figure((2.7, 1.95))
    axes = _style(figure.add_axes((0.19, 0.25, 0.76, 0.71)))
    axes.axhline(1, color=INK, lw=0.8)
    axes.fill_between(curve.x, curve.low, curve.high, color=BLUE, alpha=0.16, lw=0)
    axes.plot(curve.x, curve.multiplier, color=BLUE, lw=2)
    if curve.acted_on:
        axes.plot(curve.x, curve.applied, "--", color=ORANGE, lw=1.5)
    top = max(1.25, min(curve.high.max(), 2 * curve.multiplier.max()), curve.applied.max())
    axes.set(xlim=(curve.x[0], curve.x[-1]), ylim=(0, 1.05 * top))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("×{x:g}")
    if curve.effect == "age":  # Most of the change comes in the first hours.
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        hours = _HOURS[(curve.x[0] <= _HOURS) & (curve.x[-1] >= _HOURS)]
        axes.set_xticks(hours[:: 1 + len(hours) // 7])
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()
    elif "share" in curve.unit:
        _percent(axes.xaxis, 4)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_xlabel(curve.unit.capitalize(), color=INK, fontsize=9.5)
    return figure


def standing_alone(figure: Figure, title: str) -> Figure:
    """A curve with the size and labels that the page otherwise gives it."""
    axes = figure.axes[0]
    figure.set_size_inches(_WIDTH, 3)
    axes.set_position((0.13, 0.16, 0.8, 0.74))
    axes.set_title(short_labels([title])[0], parse_math=False, color=INK)
    axes.set_xlabel(axes.get_xlabel() or "Share of the list", color=INK)
    return figure


def rates(facts: Facts) -> Figure:
    rate = facts.diagnosis.outcomes.sum(1) / np.maximum(facts.diagnosis.counts.sum(1), 1e-9)
    groups = sorted(facts.largest[:MOST_ROWS], key=lambda group: -rate[group])
    figure, axes = _rows(_labels(facts, groups), 0.22)
    axes.barh(range(len(groups)), rate[groups], 0.6, color=BLUE)
    _outcome(axes.xaxis, facts.words, 5)
    return figure


def exposure(facts: Facts) -> Figure:
    share = facts.policy_value.change.share
    groups = _top(np.abs(share[1] - share[0]) + 1e-6 * share[0], MOST_ROWS)
    return _before_and_after(facts, share, groups[np.argsort(-share[0, groups], kind="stable")])


def hidden(facts: Facts) -> Figure:
    found = facts.policy_value.change.hidden
    return _before_and_after(facts, found, _top(found.max(0), 8))


def movement(change: Change) -> Figure:
    figure = Figure((_WIDTH, 2.3), layout="constrained")
    axes = _style(figure.add_subplot())
    axes.bar(np.arange(change.n + 1), change.replaced, 0.8 if change.n < 50 else 1, color=BLUE)
    axes.xaxis.set_major_locator(MaxNLocator(11, integer=True))
    axes.set_xlim(-0.6, change.n + 0.6)
    axes.set_xlabel(f"Items replaced, of {change.n}", color=INK)
    _percent(axes.yaxis)
    return figure


def user(facts: Facts, explanation: Explanation) -> Figure:
    table = explanation.table.head(7)
    series = {
        "Their history": (table["logged_share"].to_numpy(), ORANGE),
        facts.baseline: (table["share_before"].to_numpy(), GREY),
    }
    if not explanation.after["shares"].all():
        series["With the model"] = table["share_after"].to_numpy(), BLUE
    return _bars([facts.labels.get(x, x) for x in table["category"]], series)


def calibration(facts: Facts) -> Figure:
    figure = Figure((_WIDTH, 3.1), layout="constrained")
    axes = _style(figure.add_subplot())
    for (name, found), colour in zip(
        facts.diagnosis.calibrations.items(), (BLUE, ORANGE), strict=False
    ):
        margin = 1.96 * found.error
        axes.errorbar(found.predicted, found.observed, margin, fmt="o", ms=4, c=colour, label=name)
    top = max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.plot([0, top], [0, top], color=GREY, lw=1, zorder=1)
    axes.set(xlim=(0, top), ylim=(0, top))
    axes.set_xlabel(f"Predicted {facts.words.rate}", color=INK)
    axes.set_ylabel("Observed", color=INK)
    axes.legend(frameon=False, labelcolor=INK, loc="upper left", handletextpad=0.2, fontsize=9)
    for axis in (axes.xaxis, axes.yaxis):
        _outcome(axis, facts.words, 5)
    return figure


def overlap(facts: Facts) -> Figure:
    groups = facts.largest[:MOST_ROWS]
    figure, axes = _rows(_labels(facts, groups), 0.2)
    thin = ~facts.effects.supported[0, groups]
    counts = np.ma.array(facts.diagnosis.counts[groups].clip(0.5), mask=thin)
    scale = LogNorm(0.5, max(facts.diagnosis.counts.max(), 10))
    edges = np.linspace(0.05, 1.05, len(SHARES) + 1), np.arange(len(groups) + 1) - 0.5
    # One colour that fades out suits a light page and a dark one.
    fading = LinearSegmentedColormap.from_list("", [f"{BLUE}10", BLUE]).with_extremes(bad=PALE)
    axes.pcolormesh(*edges, counts, cmap=fading, norm=scale, edgecolors=PAPER, lw=1)
    row, at = np.nonzero(thin)
    axes.plot(SHARES[at], row, "x", color=INK, ms=3.5, mew=0.7)
    axes.grid(False)
    axes.set_xticks([0.1, 0.4, 0.7, 1], ["10%", "40%", "70%", "100%"])
    return figure


def _labels(facts: Facts, groups: Iterable[int]) -> list[str]:
    return [facts.labels[facts.names[group]] for group in groups]


def _top(values: Floats, count: int) -> Ints:
    order = np.argsort(-values, kind="stable")[:count]
    return order[: max(np.count_nonzero(values[order]), 1)]


def _before_and_after(facts: Facts, table: Floats, groups: Ints) -> Figure:
    series = {facts.baseline: (table[0, groups], GREY)}
    if facts.moves:
        series["With the model"] = table[1, groups], BLUE
    return _bars(_labels(facts, groups), series)


def _bars(names: Sequence[str], series: dict[str, tuple[Floats, str]]) -> Figure:
    figure, axes = _rows(names, 0.06 + 0.11 * len(series), extra=0.3)
    height = 0.76 / len(series)
    for k, (label, (values, colour)) in enumerate(series.items()):
        rows = np.arange(len(names)) + (k - (len(series) - 1) / 2) * height
        axes.barh(rows, values, height, color=colour, label=label)
    figure.legend(
        loc="outside upper right", ncols=3, frameon=False, labelcolor=INK, fontsize=9,
        handlelength=1, handletextpad=0.4, columnspacing=1, borderpad=0,
    )  # fmt: skip
    axes.set_xlim(left=0)
    _percent(axes.xaxis)
    return figure


def _rows(names: Sequence[str], height: float, extra: float = 0) -> tuple[Figure, Axes]:
    """Axes with a named row for each of `names`, from the top down."""
    height = max(height, 0.36 * any("\n" in label for label in names))
    figure = Figure((_WIDTH, 0.45 + extra + height * max(len(names), 2)), layout="constrained")
    axes = _style(figure.add_subplot(), "x")
    # A name with dollar signs is no formula.
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    return figure, axes


def _style(axes: Axes, grid: Any = "y") -> Axes:
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(GREY)
    axes.tick_params(length=0, labelsize=9.5, labelcolor=INK, pad=5)
    axes.grid(axis=grid, color=LINE, lw=0.6)
    axes.set_axisbelow(True)
    return axes


def _percent(axis: Any, ticks: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{round(100 * value, 6) + 0:g}%")


def _outcome(axis: Any, words: Words, ticks: int) -> None:
    _percent(axis, ticks)
    if not words.is_chance:
        axis.set_major_formatter("{x:.3g}")
