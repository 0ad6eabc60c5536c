"""Lists from the whole catalogue: the method's own, or else re-ranked from its best items."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.threads import spans
from upliftrec.data.catalog import Catalog
from upliftrec.data.contexts import read_contexts
from upliftrec.data.ids import Ids
from upliftrec.data.limits import at_most
from upliftrec.data.lists import NO_ITEM, Candidates, Lists
from upliftrec.data.pages import Requests
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.tables import shown
from upliftrec.errors import InputError
from upliftrec.methods.change import as_candidates
from upliftrec.methods.protocol import Method
from upliftrec.model.arms import by_arm
from upliftrec.model.batch import Chosen, choose_all, lists_frame, marked
from upliftrec.model.choose import choose, with_jitter
from upliftrec.model.inventory import Inventory
from upliftrec.model.pools import NamedItems, no_such_facet, read_facets
from upliftrec.model.recipients import Recipients, united
from upliftrec.progress import report_progress, track
from upliftrec.ranking import checks
from upliftrec.ranking.arrange import CODE, LIVE
from upliftrec.ranking.candidates import Pool, by_user
from upliftrec.ranking.checks import Unmet, broken_rules, required_categories
from upliftrec.ranking.plan import Plan
from upliftrec.spelling import spelled
from upliftrec.stats.metrics import contains

POOL = 200
"""How many of its best items a policy is offered."""
_CELLS, _POOLED, _FEW_BARRED = 1 << 22, 1 << 21, 1 << 12


def recommend(
    recipients: Recipients, inventory: Inventory, requests: Requests, plan: Plan
) -> tuple[pl.DataFrame, Unmet]:
    """`recipients` are `requests.people`, who have one request each."""
    shared, fitted = recipients.state.shared, inventory.catalog.facet_names
    if others := plan.facet_columns(fitted)[len(fitted) :]:
        raise no_such_facet(inventory, others[0], "re-rank candidates that have it")
    named = NamedItems.read(shared, plan, requests)
    supply = _Supply.of(recipients, inventory, named, plan.exclude or "clicked")
    own = plan.having(max_per=None).coded(inventory.categories, (), shared.contexts)
    user: Ints
    place: Ints
    if plan.policy is None and not len(named.pins) and named.above is None and not plan.max_per:
        lists, marks = _finished(supply, own)
        listed = lists.index != NO_ITEM
        (user, place), item, score = np.nonzero(listed), lists.index[listed], lists.score[listed]
        marks = None if marks is None else marks[listed]
        unmet = _unmet(lists, supply, inventory, own)
    else:
        chosen, unmet = _reranked(supply, inventory, named, plan, own)
        user, place, item, score, _, marks = chosen
    labels = inventory.categories.labels.gather(inventory.catalog.categories.set_of[item])
    frame = lists_frame(recipients.ids.gather(user), inventory.decode(item), place, score, labels)
    return marked(frame, recipients, user, marks, plan), unmet


class _Supply(NamedTuple):
    """What each recipient may be given: the catalogue's available items, less their own row."""

    recipients: Recipients
    catalog: Catalog
    exclude: Ragged

    @classmethod
    def of(
        cls, recipients: Recipients, inventory: Inventory, named: NamedItems, history: str
    ) -> Self:
        catalog, exclude, above = inventory.catalog, recipients.history(history), named.above
        if above is not None:
            pages = above.pages.take(above.page)
            item = inventory.encode(above.items)[above.item[pages.values]]
            shown = Ragged.from_pairs(pages.rows[item >= 0], item[item >= 0], len(pages))
            exclude = united(exclude, shown)
        if named.blocked is not None:
            item = inventory.encode(named.blocked)
            item = item[item >= 0]
            # A method indexes each catalogue anew, which costs more than a few users' rows.
            if len(item) * len(exclude) <= max(catalog.n_items, _FEW_BARRED):
                everyone = np.arange(len(exclude) + 1) * len(item)
                exclude = united(exclude, Ragged(everyone, np.tile(item, len(exclude))))
            else:
                catalog = replace(catalog, available=catalog.available.copy())
                catalog.available[item] = False
        return cls(recipients, catalog, exclude)

    def lists(self, plan: Plan) -> Lists:
        """The method's own, under each user's arm."""
        users, catalog, exclude = self.recipients.users, self.catalog, self.exclude

        def fill(method: Method, some: Ints | None, plan: Plan) -> Lists:
            if some is None:
                return method.recommend(users, catalog, exclude, plan)
            return method.recommend(users[some], catalog, exclude.take(some), plan)

        return by_arm(self.recipients, plan, fill)

    def best(self, depth: int, plan: Plan) -> Lists:
        plain = Plan(depth, at=plan.at, strength=0.0, contexts=plan.contexts)
        return self.recipients.method.recommend(
            self.recipients.users, self.catalog, self.exclude, plain
        )

    def allowed(self, some: Ints) -> Bools:
        """Some of the recipients by items."""
        allowed, exclude = np.tile(self.catalog.available, (len(some), 1)), self.exclude.take(some)
        is_listed = exclude.values < self.catalog.n_items
        allowed[exclude.rows[is_listed], exclude.values[is_listed]] = False
        return allowed

    def counts(self) -> Ints:
        """How many items each recipient may be given."""
        available = np.append(self.catalog.available, False)
        barred = available[np.minimum(self.exclude.values, self.catalog.n_items)]
        return np.count_nonzero(available) - np.diff(offsets(barred)[self.exclude.indptr])


def _finished(supply: _Supply, plan: Plan) -> tuple[Lists, Ints | None]:
    """Lists of items, with any jitter. Its spare items come from a list twice as long."""
    lists = supply.lists(plan)
    if not plan.jitter:
        return lists, None
    kept = {name: getattr(plan, name) for name in ("at", "strength", "trial", "arm", "contexts")}
    spare, listed = supply.lists(Plan(2 * plan.n, **kept)), lists.index != NO_ITEM
    own = Ragged.from_pairs(np.nonzero(listed)[0], lists.index[listed], len(listed))
    is_spare = spare.index != NO_ITEM
    is_spare[is_spare] = ~contains(own, np.nonzero(is_spare)[0], spare.index[is_spare])
    lowest = np.where(listed, lists.score, np.inf).min(1, keepdims=True)
    index = np.hstack([lists.index, np.where(is_spare, spare.index, NO_ITEM)])
    score = np.hstack([lists.score, np.minimum(spare.score, lowest)])
    pool = as_candidates(Lists(index, score), supply.catalog)
    moved, marks = with_jitter(
        Lists(_rows(lists, pool), lists.score), supply.recipients, pool, plan
    )
    return Lists(np.append(pool.item, NO_ITEM)[moved.index], moved.score), marks


def _rows(lists: Lists, pool: Candidates) -> Ints:
    """Lists of items as rows of a pool that begins with them."""
    rows = pool.indptr[:-1, None] + np.arange(lists.index.shape[1])
    return np.where(lists.index == NO_ITEM, NO_ITEM, rows)


def _unmet(lists: Lists, supply: _Supply, inventory: Inventory, plan: Plan) -> Unmet:
    if plan.slots is None:
        return Unmet(len(lists.index))
    pool, categories = as_candidates(lists, supply.catalog), inventory.categories
    required = required_categories(plan, categories, len(categories.names))
    offered = None if plan.max_slots is None else supply.counts()
    broken = broken_rules(_rows(lists, pool), pool, plan, required, offered)
    return Unmet.of(broken, len(lists.index))


class _Offers(NamedTuple):
    """Items for a pool, in any order."""

    user: Ints
    item: Ints
    score: Floats

    @classmethod
    def of(cls, lists: Lists) -> Self:
        listed = lists.index != NO_ITEM
        return cls(np.nonzero(listed)[0].astype(np.int32), lists.index[listed], lists.score[listed])

    def into(self, pool: Pool, inventory: Inventory, n_users: int) -> Pool:
        entry, (indptr, order) = inventory.position[self.item], by_user(self.user, n_users)
        facets = None if inventory.facet_codes is None else inventory.facet_codes[entry]
        return pool._replace(
            indptr=indptr, order=order, entry=entry, score=self.score, facets=facets
        )


def _reranked(
    supply: _Supply, inventory: Inventory, named: NamedItems, plan: Plan, own: Plan
) -> tuple[Chosen, Unmet]:
    """With items in place of rows. Pools are made for a block of users at a time."""
    n_users, above, parts, unmet = len(supply.exclude), named.above, [], Unmet()
    blocks = spans(n_users, max(1, _POOLED // max(POOL, 4 * plan.n))) or [slice(0, 0)]
    for span in track(blocks, "Choosing lists", len(blocks)):
        exclude = supply.exclude.take(np.arange(span.start, span.stop))
        some = _Supply(supply.recipients.part(span), supply.catalog, exclude)
        theirs = named._replace(above=above and above._replace(page=above.page[span]))
        with report_progress(None):
            pool, coded = _own_pool(some, inventory, theirs, plan, own)
            chosen, broken = choose_all(some.recipients, inventory, pool, coded, None)
        item = inventory.code[pool.entry[chosen.row]]
        parts.append(chosen._replace(user=chosen.user + span.start, row=item))
        unmet = unmet.plus(broken)
    return Chosen(*map(np.concatenate, zip(*parts, strict=True))), unmet


def _own_pool(
    supply: _Supply, inventory: Inventory, named: NamedItems, plan: Plan, own: Plan
) -> tuple[Pool, Plan]:
    """The method's best items, those that it lists by `own` and the pins, with a plan for them.

    Where limits rule out too many of those, the next best that would fit are added.
    """
    n_users, above, names = len(supply.exclude), named.above, inventory.catalog.facet_names
    is_tight = bool(plan.max_per) or (above is not None and own.slots is not None)
    depth = max((4 if is_tight else 2) * plan.n, 0 if plan.policy is None else POOL)
    best, lists = supply.best(depth, own), supply.lists(own)
    pins = _pinned_codes(inventory, named.pins, plan.n)
    lowest = np.where(best.index == NO_ITEM, np.inf, best.score).min(1, keepdims=True)
    lowest[np.isinf(lowest)] = 0
    index = np.hstack([best.index, lists.index, np.broadcast_to(pins, (n_users, len(pins)))])
    score = np.hstack([best.score, np.minimum(lists.score, lowest), lowest.repeat(len(pins), 1)])
    offers, none = _Offers.of(Lists(index, score)), np.zeros(0, np.int64)

    categories = inventory.categories if above is None else inventory.open_categories
    pool = Pool(none, None, none, np.zeros(0), None, inventory.entries, categories)
    facets = (
        None if above is None else read_facets(inventory, names, [(above, above.table.column)])[0]
    )
    pool = named.into(pool, inventory.ids, inventory, facets)
    contexts = supply.recipients.state.shared.contexts
    plan = plan.coded(pool.categories, names, contexts)
    context = read_contexts(contexts, [None] * len(contexts), none, n_users, plan.contexts)
    pool = offers.into(pool._replace(context=context), inventory, n_users)

    users, held = np.arange(n_users if is_tight else 0), np.full((n_users * is_tight, plan.n), -2)
    while len(users):
        blocks = spans(len(users), max(1, _CELLS // supply.catalog.n_items))
        more = [_more(supply, inventory, pool, plan, users[x], held, depth) for x in blocks]
        users = np.unique(np.concatenate([added.user for added in more]))
        if len(users):
            offers = _Offers(*map(np.concatenate, zip(offers, *more, strict=True)))
            pool = offers.into(pool, inventory, n_users)
    return pool, plan


def _more(
    supply: _Supply, inventory: Inventory, pool: Pool, plan: Plan, users: Ints, held: Ints,
    depth: int,
) -> _Offers:  # fmt: skip
    """The best items that could lengthen these users' lists, or bring them up to a minimum.

    `held` has each user's last list, and is updated. One that stayed the same gets no more.
    """
    recipients, candidates = supply.recipients.part(users), pool.prepare(users)[0]
    rows = choose(recipients, candidates, plan.having(jitter=0.0))[0].index
    items = np.append(candidates.item, NO_ITEM)[rows]
    is_new, held[users] = (items != held[users]).any(1), items
    required = required_categories(plan, pool.categories, len(inventory.categories.names))
    broken = broken_rules(rows, candidates, plan, required[required >= 0])
    assert broken is not None
    is_low = broken[:, checks.MIN_SLOTS]
    some = np.flatnonzero(is_new & (is_low | (rows[:, -1] == NO_ITEM)))
    if not len(some):
        return _Offers(some.astype(np.int32), some, np.zeros(0))
    pages = candidates._replace(above=candidates.above and candidates.above.of_lists(some))
    rows, catalog = rows[some], supply.catalog
    flags = checks.catalogue_leeway(rows, pages, plan, catalog)
    wanted = (flags & checks.FITS > 0) & (rows[:, -1:] == NO_ITEM)
    if is_low[some].any():
        # An item that a minimum needs may take the place of any that is not pinned.
        is_pinned = False if pages.pinned is None else np.append(pages.pinned, False)[rows]
        fits = checks.catalogue_leeway(np.where(is_pinned, rows, NO_ITEM), pages, plan, catalog)
        wanted |= (flags & checks.NEEDED > 0) & (fits & checks.FITS > 0)
    wanted &= supply.allowed(users[some])
    pooled = Ragged(candidates.indptr, candidates.item).take(some)
    wanted[pooled.rows, pooled.values] = False
    some, barred = some[wanted.any(1)], ~wanted[wanted.any(1)]
    exclude = Ragged(offsets(barred.sum(1)), np.nonzero(barred)[1].astype(np.int32))
    added = _Offers.of(_Supply(recipients.part(some), supply.catalog, exclude).best(depth, plan))
    return added._replace(user=users[some][added.user].astype(np.int32))


def _pinned_codes(inventory: Inventory, pinned: Ids, n: int) -> Ints:
    entries = inventory.entries[inventory.ids.find(pinned)]
    if (absent := (entries[:, CODE] < 0) | (entries[:, LIVE] == 0)).any():
        raise InputError(
            f"The pinned item {shown(pinned.series[int(absent.argmax())])} is not in the "
            f"catalogue. Check the id, or add the item with {spelled('items')}."
        )
    at_most(len(pinned), n, "Pinned items in a list", "Pin fewer, or raise n.")
    return entries[:, CODE]
