"""What is worth searching, for each backend, policy and method."""

from upliftrec.tuning.search import Range, Space

_DIMENSIONS = (16, 32, 64, 128, 256)
_TRAINED: Space = {"dimensions": _DIMENSIONS, "learning_rate": Range(1e-3, 0.05)}
_BLOCKWISE: Space = {"dimensions": (4, 10, 32), "learning_rate": Range(3e-3, 0.1)}

_BACKENDS: dict[str, Space] = {
    "als": {
        "factors": (4, 8, 16, 32, 64, 128),
        "regularization": Range(0.1, 1000),
        "confidence": Range(1, 50),
    },
    "ease": {"regularization": (3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)},
    "mf": {**_TRAINED, "regularization": Range(1e-4, 0.1), "negatives": (4, 24)},
    "fm": {
        **_TRAINED,
        "learning_rate": Range(3e-4, 0.03),
        "dropout": (0.0, 0.2, 0.4, 0.6),
        "negatives": (1, 4),
        "features": (False, True),
    },
    "lightgcn": {**_TRAINED, "regularization": Range(1e-5, 0.1), "layers": (1, 2, 3, 4)},
    "ips": {**_TRAINED, "regularization": Range(1e-7, 1e-3), "propensity_floor": Range(0.005, 1)},
    "ips-explicit": {**_BLOCKWISE, "regularization": Range(1, 1000)},
    "bc-loss": {**_TRAINED, "regularization": Range(1e-6, 1e-3), "temperature": Range(0.05, 1)},
    "idcf": {**_TRAINED, "regularization": Range(1e-6, 1e-2), "negatives": (1, 4)},
    "autodebias": {
        **_BLOCKWISE,
        "regularization": Range(0.1, 30),
        "imputation_weight": Range(1e-3, 1),
        "label_rate": Range(1e-3, 0.3),
    },
    "interd": {
        **_BLOCKWISE,
        "observed_gamma": Range(0.01, 1),
        "unobserved_gamma": Range(0.1, 3),
        "unobserved_weight": Range(1e-3, 1),
        "start": ("biased", "debiased"),
    },
}


def _steps(first: float, last: float, step: float) -> tuple[float, ...]:
    return tuple(round(first + k * step, 6) for k in range(round((last - first) / step) + 1))


_WEIGHTS = (0.0, 0.001, 0.01, 0.1, 1.0)
_EXPLORE: Space = {"explore": (0.0, 0.1, 0.5, 1.0, 2.0)}

_POLICIES: dict[str, Space] = {
    "mmr": {"relevance": _steps(0.1, 1, 0.1)},
    "pmf": {"coverage": _WEIGHTS, "diversity": _WEIGHTS},
    "dpp": {"relevance": (*_steps(0.1, 0.9, 0.1), 0.99)},
    "calibration": {"calibration": (*_steps(0, 0.9, 0.1), 0.99)},
    "linucb": _EXPLORE,
    "hcb": _EXPLORE,
}


def backend_space(name: str) -> Space:
    """Empty for a backend with nothing to tune, or one that is not ours."""
    return _BACKENDS.get(name, {})


def policy_space(name: str) -> Space:
    """Empty for a policy that is not ours."""
    return _POLICIES.get(name, {})


def method_space(name: str, n_samples: int, n: int = 10) -> Space:
    """The paper's grids for lists of `n`, with γ and the published settings that they omit.

    It is empty for `dose`, which chooses its own regularisation.

    >>> method_space("mtef", 60)["neighbors"]
    (5, 10, 20, 30, 50, 60)
    """
    counts = {10 * 3**k for k in range(12)} | {5, 20, 50, 80, 100, 1000}
    neighbors = tuple(sorted({min(count, max(n_samples, 1)) for count in counts}))
    shared: Space = {
        "groups": (2, 3, 5, 10, 15),
        "neighbors": neighbors,
        "propensity_neighbors": neighbors,
        "bins": tuple(sorted({min(max(round(n * k / 10), 1), 100) for k in (2, 4, 5, 6, 8, 10)})),
        "debias": _steps(0, 8, 0.5),
    }
    own: dict[str, Space] = {
        "mtef": {"null_effect": _steps(0, 0.5, 0.05), "weight": _steps(0.05, 0.45, 0.05)},
        "adrf": {"null_ctr": (0.01, 0.1, 0.3), "max_shift": (0, 1, 2)},
    }
    return {**shared, **own[name]} if name in own else {}
