"""The settings of the authors' protocol, and the brief ones of `--quick`.

The authors published settings for MF, FM, LightGCN, MTEF and ADRF, on some data sets. The other
backends take the settings of their own reference code. A method with no entry here is searched.
"""

from typing import Any

Values = dict[str, Any]

_BY_RECALL = {"stop_on": "recall", "cutoff": 10, "patience": None, "regularization": 0}

_MF = _BY_RECALL | {"negatives": 24, "learning_rate": 1e-4, "check_every": 2}
_FM = _BY_RECALL | {
    "dimensions": 256,
    "optimizer": "adagrad",
    "learning_rate": 1e-4,
    "batch_size": 16,
    "epochs": 100,
    "dropout": 0.4,
    "negatives": 1,
    "features": False,
    "check_every": 2,
}
# The step size and penalty in the names of the authors' exported files, not their code's defaults.
_LIGHTGCN = _BY_RECALL | {
    "dimensions": 256,
    "layers": 3,
    "learning_rate": 5e-4,
    "regularization": 1e-4,
    "batch_size": 2048,
    "epochs": 800,
}
_IPS = _BY_RECALL | {
    "dimensions": 200,
    "propensity_floor": 0.0091,
    "learning_rate": 0.005,
    "regularization": 1e-4,
    "batch_size": 2**15,
    "steps": 1,
    "epochs": 301,
}
_BC_LOSS = {
    "dimensions": 64,
    "learning_rate": 5e-4,
    "regularization": 1e-5,
    "batch_size": 1024,
    "temperature": 0.07,
    "negatives": 128,
    "epochs": 1600,
    "stop_on": "recall",
    "cutoff": 20,
    "check_every": 5,
    "patience": 20,
}
_IDCF = {
    "dimensions": 64,
    "batch_size": 512,
    "negatives": 0,
    "epochs": 100,
    "patience": 20,
    "stop_on": "ndcg",
    "cutoff": 5,
    "vae_learning_rate": 5e-4,
    "vae_epochs": 2000,
    "vae_patience": 100,
    "rescale": False,
}


def _blockwise(users: int, items: int, learning_rate: float, regularization: float) -> Values:
    return {
        "dimensions": 10,
        "optimizer": "sgd",
        "learning_rate": learning_rate,
        "regularization": regularization,
        "block_users": users,
        "block_items": items,
        "epochs": 500,
        "stop_on": "auc",
        "patience": 60,
    }


def _autodebias(base: Values, imputation_weight: float, *adam: tuple[float, float]) -> Values:
    """`adam` has the step size and weight decay for w¹, w² and m."""
    values = base | {
        "lookahead": base["learning_rate"],
        "imputation_weight": imputation_weight,
        "first_check": 50,
    }
    for name, (rate, decay) in zip(("observed", "imputed", "label"), adam, strict=True):
        values |= {f"{name}_rate": rate, f"{name}_decay": decay}
    return values


def _stages(groups: int, k_s: int, k_p: int, bins: int, debias: float, **own: float) -> Values:
    shared = {"groups": groups, "neighbors": k_s, "propensity_neighbors": k_p}
    return shared | {"bins": bins, "debias": debias} | own


AUTHORS: dict[str, dict[str, Values]] = {
    "coat": {
        "fm": _FM,
        "lightgcn": _LIGHTGCN,
        "ips-explicit": _blockwise(64, 64, 1e-4, 10),
        "bc-loss": _BC_LOSS,
        "idcf": _IDCF | {"learning_rate": 5e-4, "regularization": 1e-6},
        "autodebias": _autodebias(
            _blockwise(64, 64, 1e-3, 1), 0.05, (1e-3, 1e-4), (1e-3, 1e-3), (0.1, 1e-4)
        ),
        "interd": _blockwise(256, 256, 0.01, 0)
        | {
            "observed_gamma": 0.05,
            "unobserved_gamma": 1,
            "unobserved_weight": 0.05,
            "unobserved_samples": None,
            "start": "biased",
            "epochs": 2000,
            "patience": 100,
            "biased": _blockwise(256, 256, 1e-3, 0),
            "debiased": _autodebias(
                _blockwise(256, 256, 1e-5, 0), 0.01, (1e-5, 1e-5), (1e-5, 0), (1e-4, 1e-3)
            ),
        },
        "mtef": _stages(3, 80, 100, 6, 0.5, null_effect=0.05, weight=0.4),
        "adrf": _stages(3, 5, 50, 8, 8, null_ctr=0.01, max_shift=1),
    },
    "yahoo": {
        "mf": _MF | {"dimensions": 512, "batch_size": 256, "epochs": 30},
        "lightgcn": _LIGHTGCN,
        "ips-explicit": _blockwise(6000, 500, 1e-5, 0),
        "ips": _IPS,
        "bc-loss": _BC_LOSS,
        "idcf": _IDCF | {"learning_rate": 5e-5, "regularization": 1e-5},
        "autodebias": _autodebias(
            _blockwise(6000, 500, 1e-4, 1), 1, (0.01, 0.01), (1e-3, 0.01), (0.1, 1e-4)
        ),
        "interd": _blockwise(6000, 500, 5e-4, 0.01)
        | {
            "observed_gamma": 0.17,
            "unobserved_gamma": 1.25,
            "unobserved_weight": 0.01,
            "unobserved_samples": None,
            "start": "debiased",
            "epochs": 2000,
            "patience": 80,
            "biased": _blockwise(6000, 500, 5e-6, 1),
            "debiased": _autodebias(
                _blockwise(6000, 500, 5e-4, 10), 0.05, (0.1, 1e-3), (1e-3, 0.01), (0.1, 1e-4)
            ),
        },
        "mtef": _stages(5, 30, 20, 8, 7.5, null_effect=0.45, weight=0.15),
        "adrf": _stages(5, 50, 20, 8, 1, null_ctr=0.3, max_shift=1),
    },
    "kuairec": {
        # Their model and negatives, in blocks of users since their batches of 1,024 pairs take
        # hours. The step size, penalty and cutoff were chosen on validation.
        "mf": _MF
        | {
            "dimensions": 256,
            "block_users": 256,
            "learning_rate": 3e-3,
            "regularization": 1e-2,
            "epochs": 30,
            "check_every": 1,
            "cutoff": 20,
        },
        # Validation recall falls from the first epoch on, so every epoch is checked.
        "bc-loss": _BC_LOSS | {"check_every": 1, "patience": 3},
        "mtef": _stages(5, 12288, 1000, 5, 4, null_effect=0.35, weight=0.1),
        "adrf": _stages(5, 100, 1000, 8, 0, null_ctr=0.01, max_shift=1),
    },
}

STOPPING = {"stop_on": "recall", "cutoff": 10}
"""How the authors choose an epoch."""

SAMPLING = {"split_on": "clicks", "min_clicks": 4}
"""How the authors cut trails into samples."""

BACKEND = {"coat": "fm", "yahoo": "mf", "kuairec": "mf"}
"""The backend whose scores the authors re-rank."""

_BRIEF = {"epochs": 5, "dimensions": 16}
QUICK: dict[str, Values] = dict.fromkeys(
    ["mf", "fm", "lightgcn", "ips", "ips-explicit", "bc-loss", "autodebias"], _BRIEF
) | {
    "idcf": _BRIEF | {"vae_epochs": 3},
    "interd": _BRIEF | {"biased": {"epochs": 3}, "debiased": {"epochs": 3}},
}
