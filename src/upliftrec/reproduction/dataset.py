"""A data set as the experiments see it: a biased log to train on, and an unbiased part."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.log import Log
from upliftrec.data.ragged import Ragged
from upliftrec.data.training import Training
from upliftrec.datasets import readers
from upliftrec.datasets.prepare import read_tables
from upliftrec.datasets.sources import SOURCES, find
from upliftrec.errors import InputError
from upliftrec.paper.samples import Samples
from upliftrec.reproduction.store import digest
from upliftrec.simulation.world import World, simulate
from upliftrec.spelling import spelled

TITLES = {name: x.title for name, x in SOURCES.items() if x.unbiased} | {"simulated": "Simulated"}

RANDOM_SLATES = 6
"""How many random lists each simulated user is shown."""


@dataclass(frozen=True)
class Dataset:
    name: str
    training: Training
    """The biased log, the catalogue and any user features."""
    unbiased: Impressions
    """The randomly or fully exposed part, each user's rows in the owners' order."""
    user_ids: Ints
    item_ids: Ints
    samples: Samples | None = None
    """The authors' samples, where their files stand in for a log with non-clicks."""
    groups: Membership | None = None
    """The item groups of those samples."""
    world: World | None = None
    """The truth behind a simulated log."""
    propensities: Floats | None = None
    """Users by items: the chance that a logged pair was observed, where the owners give it."""

    @property
    def clicks_only(self) -> bool:
        return bool(self.training.log.outcome.all())

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the data, so that saved work is never used for other data."""
        given = self.samples, self.groups, self.propensities
        return digest(self.name, self.training, self.unbiased, *given)

    def observed_only(self) -> "Dataset":
        """The same, with only the items of the unbiased part as candidates."""
        catalog = self.training.catalog
        observed = np.bincount(self.unbiased.item, minlength=catalog.n_items) > 0
        catalog = replace(catalog, available=catalog.available & observed)
        return replace(self, training=replace(self.training, catalog=catalog))


def load_dataset(name: str, data: Path | None = None, small: bool = False) -> Dataset:
    """Read `data` or download the data set. `small` shrinks the simulated world."""
    if name in SOURCES and name not in TITLES:
        raise InputError(
            f"{SOURCES[name].title} has no randomly exposed part, which the paper's experiments "
            f"need. Choose from: {', '.join(TITLES)}."
        )
    if name not in TITLES:
        raise InputError(f"There is no data set '{name}'. Choose from: {', '.join(TITLES)}.")
    if name == "simulated":
        if data is not None:
            raise InputError(f"The simulated data set reads no files. Leave out {spelled('data')}.")
        return _simulated(simulate(users=100, items=200) if small else simulate())
    if name == "kuairec" and data is not None and (data / "train_clicks.parquet").exists():
        return _published_kuairec(data)
    prepared = None if data is None else read_tables(data)
    return _from_tables(name, prepared or readers.load(name, data))


def _from_tables(name: str, tables: readers.Tables) -> Dataset:
    if tables.random is None:
        raise InputError(f"Those tables have no random.parquet, so they are not {TITLES[name]}'s.")
    features = [x for x in tables.items.columns if x not in ("item_id", "category")]
    rated = "rating" in tables.log.columns
    log = Log(
        tables.log,
        tables.items,
        features=features or None,
        rating="rating" if rated else None,
        threshold=readers.LIKED if rated else None,
        context="tab" if "tab" in tables.log.columns else None,
    )
    # Without times and slates, rows keep the order that the authors' split relies on.
    random = tables.random.drop("timestamp", "slate_id", strict=False)
    dataset = _dataset(name, log, log.training(user_features=tables.users), random)
    if "propensity" not in tables.log.columns:
        return dataset
    chance = np.ones((len(log.users), len(log.items)))
    pairs = log.users.encode(tables.log["user_id"]), log.items.encode(tables.log["item_id"])
    chance[pairs] = tables.log["propensity"].to_numpy()
    return replace(dataset, propensities=chance)


def _dataset(name: str, log: Log, training: Training, unbiased: pl.DataFrame) -> Dataset:
    ids = log.users.series.to_numpy(), log.items.series.to_numpy()
    return Dataset(name, training, log.align(unbiased, "the unbiased part"), *ids)


def _published_kuairec(folder: Path) -> Dataset:
    """The clicks, groups and samples that the paper's authors built from KuaiRec."""

    def clicks(name: str) -> pl.DataFrame:
        columns = {"user_id": pl.Int64, "item_id": pl.Int64}
        return readers.read_columns(find(folder, name), columns).with_columns(click=1)

    groups = readers.read_columns(
        find(folder, "item_groups.csv"), {"item_id": pl.Int64, "group": pl.Int64}
    )
    beside = folder.resolve().parent / "item_categories.csv"
    items = readers.kuairec_items(beside if beside.exists() else find(folder, beside.name))
    log = Log(clicks("train_clicks.parquet"), items)
    unbiased = pl.concat([clicks("validation.parquet"), clicks("test.parquet")])
    dataset = _dataset("kuairec", log, Training(log.impressions, log.catalog), unbiased)
    columns = dict.fromkeys(["user_id", "history", "treatment", "outcome"], pl.List)
    table = readers.read_columns(find(folder, "samples.parquet"), columns)
    history = table.select("history").with_row_index().explode("history").drop_nulls()
    samples = Samples(
        Ragged.from_pairs(
            history["index"].to_numpy(), log.items.encode(history["history"]), len(table)
        ),
        np.array(table["treatment"].to_list()),
        np.array(table["outcome"].to_list()),
        log.users.encode(table["user_id"]),
    )
    n_items = len(log.items)
    sets = Ragged.from_pairs(
        log.items.encode(groups["item_id"]), groups["group"].to_numpy(), n_items
    )
    members = Membership(np.arange(n_items, dtype=np.int32), sets, samples.treatment.shape[1])
    return replace(dataset, samples=samples, groups=members)


def _simulated(world: World) -> Dataset:
    """The world's log, and a few lists of random items as its unbiased part."""
    rng = np.random.default_rng(world.settings.seed)
    users, today = np.arange(world.settings.users), world.catalog["item_id"].to_numpy()
    drawn = np.array([rng.choice(today, (RANDOM_SLATES, 10), replace=False) for _ in users])
    places = {"user_id": users.repeat(10), "rank": np.tile(np.arange(1, 11), len(users))}
    random = pl.concat(
        world.serve(pl.DataFrame({**places, "item_id": drawn[:, k].ravel()}), seed=k)
        for k in range(RANDOM_SLATES)
    )
    # The world has no user features to give, and iDCF needs some: activity stands in.
    activity = world.log.group_by("user_id").len().sort("user_id")
    band = (pl.col("len").rank("min") * 4 // (pl.len() + 1)).cast(pl.String)
    tables = readers.Tables(
        world.log, random, world.items, activity.select("user_id", activity=band)
    )
    dataset = _from_tables("simulated", tables)
    catalog = replace(dataset.training.catalog, available=np.isin(dataset.item_ids, today))
    return replace(dataset, training=replace(dataset.training, catalog=catalog), world=world)
