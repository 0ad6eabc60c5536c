"""`dose` on its defaults on five public data sets.

Usage: python benchmarks/real_data.py DATA

DATA holds what `upliftrec data NAME --out DATA/NAME` wrote, for coat, movielens, kuairec, kuairand
and ranklens. One that is absent is passed over.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import upliftrec as ur
from upliftrec.datasets.prepare import Tables, read_tables
from upliftrec.datasets.readers import load
from upliftrec.datasets.sources import SOURCES
from upliftrec.stats.intervals import mean_interval
from upliftrec.stats.lift import Lift

RATINGS = {"rating": "rating", "threshold": 4}
# Third parties' extracts, on which the published figures stand: the files, and their columns.
EXTRACTS = {
    "kuairec": (
        ("small_matrix_sample.csv", {"item_id": "video_id", "click": pl.col("watch_ratio") >= 2}),
        ("item_categories.csv", "feat"),
    ),
    "kuairand": (
        (
            "random_interactions.csv",
            {"item_id": "video_id", "click": "is_click", "timestamp": "time_ms"},
        ),
        ("video_features_basic_pure.csv", "tag"),
    ),
}


def find(data: Path, name: str) -> Tables | None:
    """From the tables that `upliftrec data` wrote, or else from an extract or the release."""
    if (folder := min(data.glob(f"{name}*"), default=None)) is None:
        print(
            f"{data} has no {name}: run upliftrec data {name} --out {data / name}", file=sys.stderr
        )
        return None
    if tables := read_tables(folder):
        return tables
    if name not in EXTRACTS or not (folder / EXTRACTS[name][0][0]).exists():
        return load(name, folder)
    (rows, columns), (items, tags) = EXTRACTS[name]
    random = pl.read_csv(folder / rows).select("user_id", **columns)
    category = pl.col(tags).str.extract_all(r"\d+")
    listed = pl.read_csv(folder / items).select(item_id="video_id", category=category)
    return Tables(random, random, listed)


def recall_row(name: str, log: ur.Log, truth: pl.DataFrame, exclude: str) -> str:
    ours = ur.UpliftRec().fit(log).recommend(exclude=exclude)
    als = ur.UpliftRec(backend="als").fit(log).recommend(exclude=exclude, strength=0)
    row = ur.evaluate(ours, truth, against=als).row(0, named=True)
    return (
        "| {name} | {users} | {value:.4f} ({low:.3f} to {high:.3f}) | {against:.3f} "
        "| {difference:+.3f} ({difference_low:+.3f} to {difference_high:+.3f}) |"
    ).format(name=name, **row)


def coat(tables: Tables) -> str:
    clicks = [x.filter(click=1).select("user_id", "item_id") for x in (tables.random, tables.log)]
    truth = clicks[0].join(clicks[1], ["user_id", "item_id"], "anti")
    fitted = ur.Log(tables.log, tables.items, features="gender,color,onfrontpage", **RATINGS)
    return recall_row("Coat", fitted, truth, "clicked")


def movielens(tables: Tables) -> str:
    train, test = ur.split(tables.log, 0.2)
    truth = test.filter(click=1).select("user_id", "item_id")
    return recall_row("MovieLens", ur.Log(train, tables.items, **RATINGS), truth, "seen")


def log_loss_row(name: str, tables: Tables) -> str:
    train, test = ur.split(tables.random, 0.2)
    log = ur.Log(train, tables.items)
    model, held, seen = ur.UpliftRec().fit(log), log.align(test), log.impressions
    shown, clicks = (np.bincount(seen.item, x, seen.n_items) for x in (None, seen.outcome))

    def loss(chance: np.ndarray) -> np.ndarray:
        each = -np.log(np.where(held.outcome > 0, chance, 1 - chance))
        counts = np.diff(held.indptr)
        return np.bincount(held.user, each, held.n_users)[counts > 0] / counts[counts > 0]

    # The baseline gets its best smoothing on the held-out rows themselves, which favours it.
    smoothed = [(clicks + k * seen.outcome.mean()) / (shown + k) for k in 2.0 ** np.arange(9)]
    item_ctr = min((loss(rate[held.item]) for rate in smoothed), key=np.mean)
    ours = loss(model.state.method.expected(np.arange(held.n_users), held))
    gain = mean_interval(ours - item_ctr)
    effects = model.effects().filter(pl.col("share") == 0.5)
    width = (effects["ctr_high"] / effects["ctr_low"]).median()
    effect = "none" if model.state.method.shared.clicks.is_flat else "yes"
    return (
        f"| {name} | {ours.mean():.4f} | {item_ctr.mean():.4f} "
        f"| {gain.mean:+.4f} ({gain.low:+.4f} to {gain.high:+.4f}) | {effect} | {width:.1f} |"
    )


def ranklens_rows(log: pl.DataFrame, items: pl.DataFrame) -> Iterator[str]:
    """Real randomised slates, as they are and with a known effect added or taken away."""
    first, rng = items.select("item_id", category="first_genre"), np.random.default_rng(0)
    shuffled = first.with_columns(pl.col("category").shuffle(0))
    log = log.join(first, "item_id", "left", maintain_order="left").with_columns(
        slots=pl.len().over("slate_id", "category"), luck=pl.Series(rng.random(len(log)))
    )
    click, luck = pl.col("click"), pl.col("luck")
    for name, clicks, categories in (
        ("All genres of a film", click, items.select("item_id", "category")),
        ("Its first genre", click, first),
        ("Fatigue of -18.8% planted", click * (luck < pl.col("slots") ** -0.3), first),
        ("Random labels", click, shuffled),
        ("One click a slate kept", click * (luck == (luck * click).max().over("slate_id")), first),
    ):
        rows = log.with_columns(click=clicks).drop("category", "slots", "luck")
        model = ur.UpliftRec().fit(ur.Log(rows, categories)).state.method.shared.clicks
        slope = model.estimates[next(iter(model.curves.estimates))]
        change = Lift.from_log(*np.log(2) * np.array(slope))
        yield f"| {name} | {change} | {'no' if model.is_flat else 'yes'} |"


def without_last_slates(log: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The earlier rows, and the last slate of each user who has three or more."""
    slates = log.group_by("user_id", "slate_id").agg(pl.min("timestamp"))
    slates = slates.filter(pl.len().over("user_id") >= 3).sort("timestamp", "slate_id")
    is_last = pl.col("slate_id").is_in(slates.group_by("user_id").last()["slate_id"].implode())
    return log.filter(~is_last), log.filter(is_last)


def slate_auc(rows: pl.DataFrame, score: str) -> np.ndarray:
    """For each slate that has both outcomes, the chance that a click is scored above a pass."""
    clicks = pl.sum("click")
    wins = (pl.col(score).rank() * pl.col("click")).sum() - clicks * (clicks + 1) / 2
    each = rows.group_by("slate_id").agg(auc=wins / (clicks * (pl.len() - clicks)))
    return each.sort("slate_id")["auc"].drop_nans().to_numpy()


def ranklens_auc_row(
    name: str, train: pl.DataFrame, test: pl.DataFrame, items: pl.DataFrame
) -> str:
    features = "director,release_date,vote_avg,vote_cnt,popularity,tags"
    model = ur.UpliftRec().fit(ur.Log(train, items, features=features))
    usual = train["click"].mean()
    rates = train.group_by("item_id").agg(rate=(pl.sum("click") + 5 * usual) / (pl.len() + 5))
    rows = model.predict(test).join(rates, "item_id", "left").fill_null(usual)
    ours, theirs = slate_auc(rows, "prediction"), slate_auc(rows, "rate")
    auc, gain = mean_interval(ours), mean_interval(ours - theirs)
    return (
        f"| {name} | {len(ours):,} | {auc.mean:.4f} ({auc.low:.3f} to {auc.high:.3f}) "
        f"| {theirs.mean():.3f} | {gain.mean:+.3f} ({gain.low:+.3f} to {gain.high:+.3f}) |"
    )


def main() -> None:
    data = Path(sys.argv[1])
    print("| Data | Users | Recall@10 | ALS | Difference |\n|---|---|---|---|---|")
    for name, row in {"coat": coat, "movielens": movielens}.items():
        if tables := find(data, name):
            print(row(tables))
    print("\n| Data | Log loss | Item CTR | Difference | Dose found | High / low at share 0.5 |")
    print("|---|---|---|---|---|---|")
    for name in EXTRACTS:
        if tables := find(data, name):
            print(log_loss_row(f"{SOURCES[name].title}, {len(tables.random):,} rows", tables))
    if not (tables := find(data, "ranklens")):
        return
    print("\n| RankLens | Doubling a category's slots | Acted on |\n|---|---|---|")
    print(*ranklens_rows(tables.log, tables.items), sep="\n")
    earlier, last = without_last_slates(tables.log)
    print("\n| RankLens | Slates | AUC | Item CTR | Difference |\n|---|---|---|---|---|")
    print(ranklens_auc_row("Validation", *without_last_slates(earlier), tables.items))
    print(ranklens_auc_row("Test", earlier, last, tables.items))


if __name__ == "__main__":
    main()
