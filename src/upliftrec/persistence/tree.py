"""A saved model as plain data, and the way between that and the classes of the table.

A tree is made of `Node`s, NumPy arrays, numbers, text, None, tuples and text-keyed dicts.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from upliftrec.errors import InputError, require
from upliftrec.persistence.classes import CLASSES, class_named, name_of

NUMERIC_KINDS = "biuf"


@dataclass(frozen=True)
class Node:
    """One saved object. Its class need not exist any more."""

    name: str
    fields: dict[str, Any]

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]

    def set(self, /, **changes: Any) -> "Node":
        """A copy with these fields added or replaced."""
        return Node(self.name, self.fields | changes)

    def drop(self, *names: str) -> "Node":
        """A copy without these fields."""
        return Node(self.name, {name: x for name, x in self.fields.items() if name not in names})


class UnknownClassError(ValueError):
    """A node's name, which is the argument, is not in the table."""


def rewrite(tree: Any, name: str, change: Callable[[Node], Any]) -> Any:
    """A copy of `tree` with `change(node)` in place of each node called `name`, innermost first.

    >>> rewrite((Node("a", {"x": 1}), 5), "a", lambda old: Node("b", {"y": old["x"] + 1}))
    (Node(name='b', fields={'y': 2}), 5)
    """
    return _map_nodes(tree, lambda node: change(node) if node.name == name else node)


def to_tree(value: Any) -> Any:
    """`value` as plain data, which shares its arrays."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in NUMERIC_KINDS:
        return value
    if (name := name_of(value)) is not None:
        return Node(name, {key: to_tree(getattr(value, key)) for key in _field_names(type(value))})
    if type(value) in (tuple, list):
        return tuple(map(to_tree, value))
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: to_tree(part) for key, part in value.items()}
    raise InputError(
        f"A model file cannot hold a {type(value).__name__}, because it has no pickle. "
        "Keep its state in numeric arrays."
    )


def build(tree: Any) -> Any:
    """The objects that `tree` describes, each with its fields' types and its `check()` verified.

    Only plain data is accepted, so a migration cannot hand over an object that was never checked.
    """
    return _map_nodes(tree, _build)


def _map_nodes(tree: Any, change: Callable[[Node], Any]) -> Any:
    if isinstance(tree, Node):
        return change(Node(tree.name, _map_nodes(tree.fields, change)))
    if type(tree) in (tuple, list):
        return tuple(_map_nodes(part, change) for part in tree)
    if isinstance(tree, dict):
        return {key: _map_nodes(part, change) for key, part in tree.items()}
    if name_of(tree) is not None:
        raise TypeError(f"a {type(tree).__name__} stands in place of its Node")
    return to_tree(tree)


def _build(node: Node) -> Any:
    if node.name not in CLASSES:
        raise UnknownClassError(node.name)
    cls = class_named(node.name)
    for name, hint in _hints(cls).items():
        require(name not in node.fields or _fits(node[name], hint), f"type of {name}")
    value = cls(**node.fields)
    if hasattr(value, "check"):
        value.check()
    return value


def _field_names(cls: Any) -> list[str]:
    if is_dataclass(cls):
        return [field.name for field in fields(cls) if field.init]
    return list(getattr(cls, "_fields", None) or cls.model_fields)


@cache
def _hints(cls: type) -> dict[str, Any]:
    """Settings have none here, as they validate themselves."""
    return {} if hasattr(cls, "model_fields") else get_type_hints(cls)


def _fits(value: Any, hint: Any) -> bool:
    """Whether a field holds the kind of thing that its class declares. `check()` does the rest."""
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return isinstance(value, str | int) and value in parts
    if kind in (tuple, list):
        if not isinstance(value, tuple):
            return False
        if kind is list or not parts or parts[-1] is ...:
            parts = (parts[0] if parts else Any,) * len(value)
        return len(value) == len(parts) and all(map(_fits, value, parts))
    if kind is dict and parts:
        return isinstance(value, dict) and all(_fits(x, parts[1]) for x in value.values())
    if kind is float:
        return isinstance(value, int | float)
    if getattr(kind, "_is_protocol", False):
        members = (name for name in dir(kind) if not name.startswith("_"))
        return name_of(value) is not None and set(members) <= set(dir(value))
    return kind is Any or not isinstance(kind, type) or isinstance(value, kind)
