"""Finished work, kept on disk under a digest of all that it depends on."""

import hashlib
import json
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.files import atomic

CUTOFFS = (10, 20)
"""The list lengths that are evaluated. Settings are chosen at the first."""


@dataclass(frozen=True)
class Result:
    """One method on one split."""

    key: str
    lists: dict[int, Ints]
    """For each cutoff, the evaluated users' test lists."""
    settings: dict[str, Any]
    validation: float
    """Recall@10 on the validation clicks."""
    base: str | None = None
    """The method whose scores it re-ranked."""
    trials: int = 1
    seconds: float = 0.0
    """Processor time, in the run that finished it."""
    device: str = "cpu"
    case: dict[str, Any] | None = None
    """For Figure 6, one user's curves and slots."""

    def save(self, path: Path) -> None:
        facts = {name: value for name, value in vars(self).items() if name != "lists"}
        lists: dict[str, Any] = {str(n): x.astype(np.int32) for n, x in self.lists.items()}
        with atomic(path) as draft:
            np.savez_compressed(draft, facts=json.dumps(facts), **lists)

    @classmethod
    def load(cls, path: Path) -> "Result":
        with np.load(path) as file:
            lists = {int(n): file[n] for n in file if n != "facts"}
            return cls(lists=lists, **json.loads(file["facts"].item()))


def digest(*parts: object) -> str:
    """A name for arrays, dataclasses and plain values that is the same on any machine."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return [value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
        if is_dataclass(value):
            return {name: x for name, x in vars(value).items() if x is not None}
        return repr(value)

    text = json.dumps(parts, default=plain, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
