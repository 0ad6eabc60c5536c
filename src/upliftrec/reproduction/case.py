"""Figure 6: how the two rules share one user's five slots."""

from typing import Any

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.lists import shares_of
from upliftrec.paper import AdrfSettings, MtefSettings
from upliftrec.paper.mtef import marginal_effects
from upliftrec.ranking.plan import Plan
from upliftrec.reproduction.bench import Bench, items_at

SLOTS = 5
PAPERS_USER = 39


def case_study(bench: Bench) -> dict[str, Any]:
    """The paper's user if they are evaluated, or else the first who is."""
    dataset = bench.experiment.dataset
    row = int(np.argmax(dataset.user_ids[bench.users] == PAPERS_USER))
    user = bench.users[row : row + 1]
    mtef = MtefSettings(**bench.done["mtef"][1].settings).model_copy(update={"bins": SLOTS})
    adrf = AdrfSettings(**mtef.model_dump(exclude={"weight", "step", "null_effect"}), max_shift=2)
    methods = {"MTEF": bench.stages.fit(mtef), "ADRF": bench.stages.fit(adrf)}
    method = methods["MTEF"]
    curves = method.curves.take(user)
    groups = method.catalog.categories.regroup(method.group, curves.ctr.shape[1])

    top = bench.candidates(bench.base, True)
    candidates = top.candidates(method.catalog.categories)
    lists: dict[str, Ints] = {"backend": top.item[top.indptr[row] : top.indptr[row + 1]][:SLOTS]}
    for name, fitted in methods.items():
        lists[name] = items_at(top, fitted.rerank(bench.users, candidates, Plan(SLOTS)).index)[row]
    lists["test clicks"] = bench.split.test[user[0]]
    shares = {name: shares_of(items[None], groups) for name, items in lists.items()}
    effects = marginal_effects(
        curves, shares["backend"], step=mtef.step, null_effect=mtef.null_effect
    )
    return {
        "user": int(dataset.user_ids[user[0]]),
        "ctr": np.where(curves.supported, curves.ctr, np.nan)[0].tolist(),
        "effect": effects[0].tolist(),
        "slots": {name: (SLOTS * share[0]).tolist() for name, share in shares.items()},
        "hits": {name: int(np.isin(x, lists["test clicks"]).sum()) for name, x in lists.items()},
    }
