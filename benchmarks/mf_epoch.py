"""One MF epoch on KuaiRec against a plain PyTorch loop with dense Adam, on the CPU.

With --recall, it also trains that configuration to its best epoch and scores it on the test clicks.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import torch

from upliftrec.backends.top import top_items
from upliftrec.backends.trained.plain import MF
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.training import Training
from upliftrec.progress import report_progress
from upliftrec.stats.metrics import ndcg, recall

DATA = Path(os.environ.get("UPLIFTREC_DATA", Path(__file__).parents[2] / "shared" / "data"))
USERS, ITEMS = 7176, 10_728
BACKEND = MF(
    dimensions=256,
    negatives=24,
    block_users=256,
    learning_rate=3e-3,
    regularization=1e-2,
    epochs=30,
    patience=None,
    stop_on="recall",
    cutoff=20,
)
BATCH, PLAIN_STEPS, EPOCHS = 1024, 300, 4


def read(*names):
    files = [DATA / "kuairec" / "published" / f"{name}.parquet" for name in names]
    clicks = pl.concat(pl.read_parquet(file, columns=["user_id", "item_id"]) for file in files)
    return clicks.sort("user_id", maintain_order=True).cast(pl.Int32).to_numpy().T.copy()


def training(seed=0):
    user, item = read("train_clicks")
    indptr = offsets(np.bincount(user, minlength=USERS))
    log = Impressions(indptr, item, np.ones(len(item), np.float32), ITEMS)
    catalog = Catalog.plain(Membership.single(np.zeros(ITEMS, int), 1))
    return Training(log, catalog, seed, validation=Ragged.from_pairs(*read("validation"), USERS))


def our_epoch(data):
    """The time between a real fit's later epochs: sampling, steps and the validation check."""
    marks = []
    with report_progress(lambda *_: marks.append(time.perf_counter())):
        BACKEND.model_copy(update={"epochs": EPOCHS}).fit(data)
    return np.diff(marks)[1:].mean()


def plain_epoch(data, **adam):
    """Some steps, scaled up to an epoch. It is not charged for sampling or for validation."""
    user, item = (torch.nn.Embedding(rows, BACKEND.dimensions) for rows in (USERS, ITEMS))
    tables = [torch.nn.init.normal_(table.weight, std=0.01) for table in (user, item)]
    optimizer = torch.optim.Adam(tables, 1e-4, **adam)
    loss = torch.nn.BCEWithLogitsLoss()
    rng = np.random.default_rng(0)
    rows = rng.integers(len(data.log), size=(PLAIN_STEPS + 1, BATCH))
    clicked = rng.random(rows.shape) < 1 / (BACKEND.negatives + 1)
    items = np.where(clicked, data.log.item[rows], rng.integers(ITEMS, size=rows.shape))
    columns = map(torch.from_numpy, (data.log.user[rows], items, clicked.astype(np.float32)))
    marks = []
    for users, items, labels in zip(*columns, strict=True):
        optimizer.zero_grad()
        loss((user(users) * item(items)).sum(1), labels).backward()
        optimizer.step()
        marks.append(time.perf_counter())
    return np.diff(marks).mean() * len(data.log) * (BACKEND.negatives + 1) / BATCH


def score_on_test(seed):
    data, truth = training(seed), Ragged.from_pairs(*read("test"), USERS)
    users = np.flatnonzero(truth.lengths)
    known = Ragged.from_pairs(*read("train_clicks", "validation"), USERS).take(users)
    top = top_items(BACKEND.fit(data), users, 10, known, data.catalog.available)
    return [metric(top.item.reshape(-1, 10), truth.take(users)).mean() for metric in (recall, ndcg)]


def main():
    if not (DATA / "kuairec" / "published").is_dir():
        sys.exit(f"{DATA} lacks kuairec/published. Set UPLIFTREC_DATA to the folder that has it.")
    data = training()
    ours = our_epoch(data)
    print(f"| MF on KuaiRec, threads: {torch.get_num_threads()} | Seconds an epoch | Ratio |")
    print("|---|---|---|")
    print(f"| UpliftRec | {ours:.2f} | 1 |")
    for name, adam in ("Plain loop", {}), ("Plain loop with fused Adam", {"fused": True}):
        plain = plain_epoch(data, **adam)
        print(f"| {name} | {plain:.0f} | {plain / ours:.0f} |")
    if "--recall" in sys.argv:
        print("\n| Seed | Test Recall@10 | Test NDCG@10 |\n|---|---|---|")
        for seed in range(3):
            print("| {} | {:.4f} | {:.4f} |".format(seed, *score_on_test(seed)), flush=True)


if __name__ == "__main__":
    main()
