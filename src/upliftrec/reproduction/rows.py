"""The rows of the tables and the points of the figures, and which of them a run needs."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pickle import PicklingError
from typing import Any, Literal
from uuid import uuid4

from upliftrec.errors import InputError
from upliftrec.reproduction.dataset import Dataset
from upliftrec.reproduction.store import digest
from upliftrec.settings import find

Kind = Literal["backend", "dose", "policy", "mtef", "adrf", "variant", "case"]

BASE = "base"
"""Stands for whichever backend the re-rankers built on, which may differ between seeds."""


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    kind: Kind
    spec: Any = None
    """The backend or policy: its name, or someone's own class or object."""
    scores: str | None = None
    """The row whose scores it re-ranks. None means the run's base."""
    random_share: float = 0.0
    """The share of the unbiased part that it trains on."""
    change: dict[str, Any] = field(default_factory=dict)
    """For a variant, how it differs from the `mtef` row's settings."""
    version: str = ""
    """For someone's own method, a digest of its code and state."""


def _rows(kind: Kind, titles: dict[str, str]) -> list[Row]:
    return [Row(name, title, kind, name) for name, title in titles.items()]


PLAIN = _rows("backend", {"mf": "MF", "fm": "FM", "lightgcn": "LightGCN"})
"""The backends from which the base is chosen."""
BASELINES = [
    *_rows("backend", {"random": "Random"}),
    *PLAIN,
    *_rows(
        "backend", {"ips-explicit": "IPS (Schnabel 2016)", "bc-loss": "BC Loss", "idcf": "iDCF"}
    ),
    *_rows("policy", {"mmr": "MMR", "pmf": "PMF-α-β", "linucb": "LinUCB", "hcb": "HCB"}),
]
"""Those of the paper's Table 2."""
WITH_RANDOM_DATA = [
    Row(f"{name}-{share}", f"{title}-{share}", "backend", name, random_share=share)
    for share in (0.05, 0.25)
    for name, title in (("autodebias", "AutoDebias"), ("interd", "InterD"))
]
ROWS = {
    row.name: row
    for row in [
        *BASELINES,
        Row("mtef", "UpliftRec-MTEF", "mtef"),
        Row("adrf", "UpliftRec-ADRF", "adrf"),
        Row("mtef-tuned", "UpliftRec-MTEF, tuned here", "mtef"),
        *_rows("backend", {"popularity": "Popularity", "als": "ALS", "ease": "EASE"}),
        *_rows("backend", {"ips": "IPS (Saito 2020)"}),
        *_rows("policy", {"calibration": "Calibration", "dpp": "DPP"}),
        Row("dose", "dose", "dose"),
        *WITH_RANDOM_DATA,
    ]
}

SWEEPS: dict[str, tuple[float, ...]] = {
    "debias": (0, 0.5, 1, 2, 3, 4, 5, 6, 7, 7.5, 8),
    "neighbors": (10, 30, 80, 270, 810, 2430, 7290),
    "bins": (2, 4, 5, 6, 8, 10),
    "groups": (2, 3, 5, 10, 15),
    "history_share": (0.25, 0.5, 0.75),
}
"""The settings that Figures 4, 7, 8 and 9 and Table 5 vary."""


def choose_rows(methods: Sequence[object] | None, tuned: bool) -> list[Row]:
    """The rows for some names and own methods. Where all are `tuned`, MTEF has just one."""
    everything = [row for row in ROWS.values() if not (tuned and row.name == "mtef-tuned")]
    chosen: dict[str, Row] = {}
    for method in ["all"] if methods is None else methods:
        for row in everything if isinstance(method, str) and method == "all" else [as_row(method)]:
            if chosen.setdefault(row.name, row).version != row.version:
                raise InputError(
                    f"Two methods are called {row.name}. Give yours a `name` attribute of its own."
                )
    if not chosen:
        raise InputError("No method was chosen. Name some, or leave the choice out to run all.")
    return list(chosen.values())


def as_row(method: object) -> Row:
    """One of ours by name, or someone's backend or policy as an object, class or `module:Name`."""
    if isinstance(method, str) and method in ROWS:
        return ROWS[method]
    spec: Any = method
    if isinstance(method, str):
        spec = find(method, dict.fromkeys(["all", *ROWS], ""), "method")
    kind: Kind = "backend" if hasattr(spec, "fit") else "policy"
    owner = spec if isinstance(spec, type) else type(spec)
    if kind == "policy" and not hasattr(spec, "select"):
        raise InputError(
            f"{owner.__name__} is neither a backend, which has a method called fit, "
            "nor a policy, which has one called select."
        )
    name = re.sub(r"[^\w.-]", "_", str(getattr(spec, "name", owner.__name__)))
    if name in (*ROWS, BASE) or name.startswith("mtef-"):
        raise InputError(
            f"The name {name} is taken. Give your method a `name` attribute of its own."
        )
    return Row(name, name, kind, spec, version=_version(spec, owner))


def variants(dataset: Dataset, backends: Sequence[str]) -> list[Row]:
    """MTEF on each backend's scores, with one setting changed at a time, and the case study."""
    rows = [
        Row(f"mtef-{row.name}", f"UpliftRec-{row.title}", "mtef", scores=row.name)
        for row in PLAIN
        if row.name in backends
    ]
    for setting, values in SWEEPS.items():
        if setting == "neighbors":  # One value beyond the number of samples shows them all.
            values = values[: 1 + sum(x < dataset.training.log.n_users for x in values)]
        rows += [
            Row(f"mtef-{setting}-{value}", str(value), "variant", change={setting: value})
            for value in values
        ]
    return [*rows, Row("case-study", "Case study", "case")]


def obstacle(row: Row, dataset: Dataset) -> str | None:
    """Why the data cannot feed this row, if it cannot."""
    if dataset.samples is not None and row.change.keys() & {"groups", "history_share"}:
        return "the published samples fix the groups and the dividing ratio"
    if dataset.clicks_only and (row.random_share or row.name in ("dose", "idcf", "ips-explicit")):
        return "it needs the impressions that were not clicked, and these files hold only clicks"
    if row.name == "idcf" and dataset.training.user_features is None:
        return "it needs the data set's file of user features"
    if row.name == "calibration" and not dataset.training.catalog.categorised:
        return "it needs item categories"
    return None


def _version(spec: object, owner: type) -> str:
    """Changes when the method's module or state does. What cannot be traced is never reused."""
    import joblib

    try:
        code = Path(inspect.getfile(owner)).read_bytes()
        return digest(code, joblib.hash(spec))
    except (TypeError, OSError, PicklingError):
        return uuid4().hex
