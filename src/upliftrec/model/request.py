"""What one request says of items beyond their scores: pins, the page above, categories, facets."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from upliftrec._native.arrays import Array, Bools, Ints
from upliftrec.data.categories import Combinations
from upliftrec.data.cells import combined, split_cells
from upliftrec.data.facets import NO_VALUE, Facet
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.ids import plain_id
from upliftrec.data.lists import Above
from upliftrec.data.named import as_list, gives_a_table, listed_pins
from upliftrec.data.plain import packed
from upliftrec.data.tables import shown
from upliftrec.errors import InputError
from upliftrec.model.inventory import Inventory
from upliftrec.model.pools import no_such_facet
from upliftrec.ranking.arrange import DROPPED, PINNED, SET
from upliftrec.ranking.candidates import Named
from upliftrec.ranking.plan import Plan
from upliftrec.spelling import spelled

_FLAGS = (bool, np.bool_)


class Extended(NamedTuple):
    """A request's ids, and after them those that it pins, blocks and has above."""

    ids: Sequence[Any] | Array
    marks: Ints
    """Those of the pins and the blocked items (int32)."""
    pinned: Bools | None
    """If `pinned` has a flag for each candidate, in place of ids."""

    def named(
        self, count: int, key: Ints, entry: Ints, entries: Ints, facets: Ints | None
    ) -> Named:
        """From the key, the entry and the facets of each of `ids`. `count` are candidates."""
        first, above = count + len(self.marks), None
        if first < len(key):
            set_of = entries[:, SET][entry[first:]]
            above = Above(one_list(len(set_of)), set_of, None if facets is None else facets[first:])
        return Named(key[count:first], self.marks, above, key[first:])


@lru_cache(maxsize=1024)
def one_list(n_rows: int) -> Ints:
    """The offsets of one list's rows. Looking them up is quicker than making them."""
    return np.array((0, n_rows))


def extended(ids: Sequence[Any] | Array, plan: Plan) -> Extended:
    """Looked up together, all these ids get keys that can be compared."""
    pins, ranks = listed_pins(plan.pinned, plan.n)
    flags = None
    if pins and isinstance(pins[0], _FLAGS) and all(isinstance(pin, _FLAGS) for pin in pins):
        if len(pins) != len(ids):
            raise InputError("pinned must be item ids, or one true or false for each candidate.")
        pins, ranks, flags = [], [], np.array(pins)
    blocked = _ids(plan.blocked, "blocked")
    more = [*pins, *blocked, *_ids(plan.above, "above")]
    marks = np.array([PINNED + rank for rank in ranks] + [DROPPED] * len(blocked), np.int32)
    if len(ids) and not isinstance(ids[0], str):
        if (numbers := packed(more, "q")) is None:  # JSON's keys and a server's flags are text.
            numbers = packed(more := list(map(plain_id, more)), "q")
        if numbers is not None and isinstance(ids, np.ndarray) and ids.dtype.kind == "i":
            return Extended(np.concatenate((ids, numbers)), marks, flags)
    return Extended([*(ids.tolist() if isinstance(ids, np.ndarray) else ids), *more], marks, flags)


def category_reader(
    categories: Any, ids: Any, n_candidates: int, separator: str | None
) -> Callable[[Ints], Combinations]:
    """A function from rows of `ids` to the category names of their items."""
    cells = _cell_reader(categories, ids, n_candidates, "categories")
    return lambda rows: combined(split_cells(cells(rows), separator))


def request_facets(
    inventory: Inventory,
    names: tuple[str, ...],
    entry: Ints,
    given: Any,
    ids: Any,
    n_candidates: int,
) -> Ints | None:
    """`ids` by `names`: the catalogue's values, and where it has none those `given`."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{spelled('facets')} must give each facet's values by its name.")
    if not names:
        return None
    codes = inventory.facets_of(entry, len(names))
    by_name = {plain_name(str(name)) or name: cells for name, cells in (given or {}).items()}
    for k, name in enumerate(names):
        is_fitted, cells = k < len(inventory.facets), by_name.get(plain_name(name) or name)
        if cells is None:
            if not is_fitted:
                raise no_such_facet(inventory, name, f"give its values in {spelled('facets')}")
            continue
        read = _cell_reader(cells, ids, n_candidates, f"The facet {shown(name)}")
        if len(rows := (codes[:, k] == NO_VALUE).nonzero()[0]):
            facet = inventory.facets[k] if is_fitted else Facet.blank(name)
            codes[rows, k] = facet.encode_cells(read(rows))
    return codes


def _ids(given: Any, option: str) -> list[Any]:
    if given is None or type(given) is list:
        return given or []
    if gives_a_table(given):
        raise InputError(f"For one request, {spelled(option)} takes a list of ids, not a table.")
    return as_list(given)


def _cell_reader(given: Any, ids: Any, n_candidates: int, what: str) -> Callable[[Ints], list[Any]]:
    """A function from rows of `ids` to what `given` holds for them, or None."""
    is_mapping = isinstance(given, Mapping)
    is_sequence = hasattr(given, "__len__") and not isinstance(given, str)
    if not is_mapping and not (is_sequence and len(given) == n_candidates):
        raise InputError(f"{what} must map item ids to values, or have one for each candidate.")

    def read(rows: Ints) -> list[Any]:
        if is_mapping:
            by_id = {plain_id(item): cell for item, cell in given.items()}
            return [by_id.get(plain_id(ids[row])) for row in rows.tolist()]
        cells = as_list(given)
        return [cells[row] if row < n_candidates else None for row in rows.tolist()]

    return read
