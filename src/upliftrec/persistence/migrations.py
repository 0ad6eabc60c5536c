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

from upliftrec.persistence import format_1

FORMAT_VERSION = 2


def migrate(tree: Any, version: int) -> Any:
    """`tree`, which has the format `version`, in the current format."""
    for older in range(version, FORMAT_VERSION):
        tree = MIGRATIONS[older](tree)
    return tree


MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: format_1.upgrade}
"""For each earlier format, the step to the next."""
