"""How high the authors' test sets let a score go when they are allowed to choose.

These figures explain gaps between the paper and its reproduction. They are no method's results.
Set UPLIFTREC_DATA to the folder that holds coat/original and kuairec/published.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from upliftrec.backends.popularity import ItemScores
from upliftrec.backends.registry import make_backend
from upliftrec.backends.top import top_items
from upliftrec.reproduction.bench import fit_backend, padded
from upliftrec.reproduction.dataset import load_dataset
from upliftrec.reproduction.published import published
from upliftrec.reproduction.rows import BASELINES, ROWS, WITH_RANDOM_DATA
from upliftrec.reproduction.splits import authors_split, union
from upliftrec.reproduction.tables import markdown
from upliftrec.stats.metrics import ndcg, recall
from upliftrec.tuning.search import best, search
from upliftrec.tuning.spaces import backend_space

DATA = Path(os.environ.get("UPLIFTREC_DATA", Path(__file__).parents[2] / "shared" / "data"))


class AuthorsSplit:
    def __init__(self, name, folder):
        self.dataset = dataset = load_dataset(name, DATA / name / folder)
        self.training, self.split = dataset.training, authors_split(name, dataset.unbiased)
        self.clicked = self.training.log.clicked()

    def measure(self, scorer, test=True):
        split, users = self.split, self.split.users
        exclude = union(self.clicked, split.validation) if test else self.clicked
        top = top_items(scorer, users, 10, exclude.take(users), self.training.catalog.available)
        lists, truth = padded(top, 10), (split.test if test else split.validation).take(users)
        return {"recall": recall(lists, truth).mean(), "ndcg": ndcg(lists, truth).mean()}

    def chosen_on_test(self, row):
        """The best test recall of 20 trials, each stopped at its best test epoch."""
        lent = self.split.lend(row.random_share, 0)[0] if row.random_share else None
        data = replace(self.training, validation=self.split.test, random_log=lent)

        def objective(settings):
            backend = make_backend(row.spec, settings | {"stop_on": "recall", "cutoff": 10})
            return self.measure(fit_backend(backend, data, self.dataset, self.split))

        return best(search(backend_space(row.spec), objective, 20, first=[{}])).metrics["recall"]


def main():
    coat = AuthorsSplit("coat", "original")
    rows = [x for x in [*BASELINES, ROWS["ips"], *WITH_RANDOM_DATA] if backend_space(x.spec)]
    lines = [
        [x.title, f"{coat.chosen_on_test(x):.4f}", published("coat", x.name, "recall") or ""]
        for x in rows
    ]
    print(markdown(["Coat", "Recall@10 chosen on test", "Published"], lines), end="\n\n")

    kuairec = AuthorsSplit("kuairec", "published")
    n_items, lines = kuairec.training.catalog.n_items, []
    for name in "validation", "test":
        clicks = np.bincount(getattr(kuairec.split, name).values, minlength=n_items)
        scorer = ItemScores(clicks.astype(np.float32))
        figures = kuairec.measure(scorer, False)["recall"], *kuairec.measure(scorer).values()
        lines.append([f"by {name} clicks", *(f"{x:.4f}" for x in figures)])
    header = ["KuaiRec, videos ranked", "Validation Recall@10", "Test Recall@10", "Test NDCG@10"]
    print(markdown(header, lines))


if __name__ == "__main__":
    main()
