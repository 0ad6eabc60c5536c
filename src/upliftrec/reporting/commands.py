"""The commands that a report prescribes: for a shell or for Python, whichever made it."""

import json
import os
import shlex
from dataclasses import dataclass
from typing import Any

from upliftrec.data.columns import WORDS
from upliftrec.methods.protocol import DEFAULT_METHOD
from upliftrec.model.state import Shared
from upliftrec.ranking.plan import Plan
from upliftrec.spelling import in_command, spelled

_LOG, _ITEMS, _CANDIDATES = "log.csv", "items.csv", "candidates.csv"


@dataclass(frozen=True)
class Commands:
    shared: Shared
    plan: Plan
    model: object
    candidates: object
    """As the report was given them. Only a file has a name to repeat."""

    def lists(self, rerank: bool, **options: Any) -> str:
        options = self._list_options(rerank) | options
        verb, given = ("rerank", [self._candidates]) if rerank else ("recommend", [])
        if in_command():
            return _shell(verb, self._model, *given, **options, out="lists.csv")
        return f"lists = {_call(f'model.{verb}', *given, **options)}"

    def report(self, context: dict[str, str] | None = None) -> str:
        """The same report, with a context or else with the log."""
        options = self._list_options(True)
        options = {"log": _LOG} | options if context is None else options | {"context": context}
        options |= {} if self.candidates is None else {"candidates": self._candidates}
        if in_command():
            return _shell("report", self._model, **options, out="report.html")
        return _call("ur.report", **options).replace("(", "(model, ", 1)

    def experiment(self) -> str:
        given = {} if self.candidates is None else {"candidates": self._candidates}
        if in_command():
            return _shell("experiment", _LOG, arm="arm", model=self._model, **given)
        return _call("ur.experiment", _LOG, "arm", **given)[:-1] + ", model=model)"

    def fit(self, keep_trial: bool = False, rating: bool = True) -> str:
        """With this model's columns, or for a log of clicks in place of its `rating` log."""
        shared = self.shared
        columns = {word: getattr(shared.columns, word) for word in WORDS}
        columns = {
            word: ",".join(x) if isinstance(x, tuple) else x
            for word, x in columns.items()
            if x is not None and x != () and (rating or word not in ("rating", "threshold"))
        }
        columns = ({"items": _ITEMS} if shared.categorised else {}) | columns
        kept = {"keep_trial": self._model} if keep_trial else {}
        if in_command():
            method = {} if shared.method == DEFAULT_METHOD else {"method": shared.method}
            line = _shell("fit", _LOG, **columns, **method, **kept, out=self._model)
            return f"{line} {spelled('guard')}" if keep_trial else line
        log = _call("ur.Log", _LOG, **columns)
        if keep_trial:
            return f"model.fit({log}, keep_trial=model).{_call('save', self._model, guard=True)}"
        return f"model.fit({log})"

    def _list_options(self, rerank: bool) -> dict[str, Any]:
        names = ("n", "score_kind", "context") if rerank else ("n", "context")
        given = {name: getattr(self.plan, name) for name in names}
        return {name: x for name, x in given.items() if x != getattr(Plan(), name)}

    @property
    def _model(self) -> str:
        return _name(self.model, "model")

    @property
    def _candidates(self) -> str:
        return _name(self.candidates, _CANDIDATES)


def _name(source: object, otherwise: str) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else otherwise


def _shell(verb: str, *files: str, **options: Any) -> str:
    words = ["upliftrec", verb, *files]
    for name, x in options.items():
        for value in [f"{key}={x[key]}" for key in x] if isinstance(x, dict) else [str(x)]:
            words += spelled(name), value
    return shlex.join(words)


def _call(function: str, *arguments: Any, **keywords: Any) -> str:
    values = (*arguments, *keywords.values())
    given = [json.dumps(x, ensure_ascii=False) if isinstance(x, str) else repr(x) for x in values]
    names = [""] * len(arguments) + [f"{name}=" for name in keywords]
    return f"{function}({', '.join(map(str.__add__, names, given))})"
