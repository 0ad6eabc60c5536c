"""Logs drawn from a few lines of NumPy. Item i is in category i % 4, and items are all alike."""

import numpy as np
import polars as pl

import upliftrec as ur

USERS, SLATES, LENGTH = 600, 12, 8
ITEMS = {"item_id": np.arange(80), "category": [f"c{i % 4}" for i in range(80)]}


def draw_categories(rng, leaning):
    """Users by slates by rows, from log-weights by category."""
    return (leaning[:, :, None] + rng.gumbel(size=(USERS, SLATES, LENGTH, 4))).argmax(3)


def slots_of(category):
    return (category[..., None] == category[..., None, :]).sum(-1)


def table(rng, category, chance, **columns):
    user, slate, _ = np.indices(category.shape)
    columns |= {"user_id": user, "slate_id": slate, "click": rng.random(category.shape) < chance}
    distinct = rng.random((*category.shape[:2], 20)).argsort(2)[..., :LENGTH]
    columns["item_id"] = category + 4 * distinct
    return pl.DataFrame({name: x.ravel() for name, x in columns.items()})


def model_of(log, **columns):
    return ur.UpliftRec().fit(ur.Log(log, ITEMS, **columns))
