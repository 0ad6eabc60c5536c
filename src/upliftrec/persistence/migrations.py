"""Bring a tree of any released format up to the current one.

A migration runs before any class is built, so the classes of an old format need not exist. It is
a series of `rewrite` passes, each of which can rename, drop, restructure or recompute the fields of
one class. It names old classes and fields as text, and leaves the arrays that it is given
unchanged, since equal arrays are shared. It need not distrust the file: any error in it is reported
as damage, and all that it returns is checked by `tree.build`.

The users of a Spark folder pass through the same migration, a batch at a time, so a user's new row
must depend on no other user's.
"""

from collections.abc import Callable
from typing import Any

from upliftrec.persistence.tree import Node, rewrite

FORMAT_VERSION = 2


def migrate(tree: Any, version: int) -> Any:
    """`tree`, which has the format `version`, in the current format."""
    for older in range(version, FORMAT_VERSION):
        tree = MIGRATIONS[older](tree)
    return tree


def _from_format_1(tree: Any) -> Any:
    return rewrite(tree, "model", _record_backend)


def _record_backend(model: Node) -> Node:
    """Format 1 kept a backend's scores, but not which backend gave them."""
    method = model["method"]
    had_none = method.name == "dose.method" and method["backend"] is None
    unknown = {
        "name": None,
        "settings": "{}",
        "description": "a backend that its file does not name",
    }
    backend = None if had_none else Node("backend-record", unknown)
    return model.set(shared=model["shared"].set(backend=backend))


MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: _from_format_1}
"""For each earlier format, the step to the next."""
