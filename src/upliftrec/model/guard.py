"""Whether a new model looks broken beside the one that it would replace.

The limits are wide, because they are for a broken export and not for an unusual day.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from upliftrec.data.columns import STANDARD
from upliftrec.data.files import FilePath
from upliftrec.errors import GuardError, InputError
from upliftrec.model.profile import Profile
from upliftrec.model.state import State
from upliftrec.persistence.modelfile import read_state
from upliftrec.spelling import spelled

_FACTOR = 2
_MOVED_SHARE = 1 / 3
_KEPT_USERS = 0.1
_KEPT_SKILL, _CLEAR_SKILL = 0.25, 100
_HOUR = 3600


def refuse_if_broken(new: State, path: FilePath) -> None:
    """Raise `GuardError` if `new` should not replace the model at `path`. There may be none."""
    old = read_incumbent(path)
    if old is not None and (found := problems(old, new)):
        raise GuardError(
            f"The new model looks broken beside {path}, which stays as it is."
            + "".join(f"\n- {problem}" for problem in found)
            + f"\nCheck the log and the items table. If the change is meant, leave out "
            f"{spelled('guard')} once.",
            found,
        )


def read_incumbent(path: FilePath) -> State | None:
    """A file that cannot be compared is an error: a guard that passed it would guard nothing."""
    if not Path(path).expanduser().exists():
        return None
    remedy = f"So {spelled('guard')} has nothing to compare with. Leave it out once."
    try:
        old = read_state(path)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None
    if not isinstance(old, State):
        raise InputError(f"{path} is not an UpliftRec model. {remedy}")
    return old


def problems(old: State, new: State) -> tuple[str, ...]:
    """Each sign that `new` comes from a broken log, as a sentence."""
    found = [*_shrunk(old, new), *_lost(old, new)]
    before, after = old.shared.log, new.shared.log
    if before and after:
        found += [*_rate(old, new, before, after), *_times(old, new, before, after)]
        found += _categories(old, new, before, after)
    # Any of those would explain a loss of skill, which takes longer to measure.
    return tuple(found or _skill(old, new))


def _shrunk(old: State, new: State) -> Iterator[str]:
    sizes = {"users": [len(x.users.ids) for x in (old, new)]}
    if old.shared.log and new.shared.log:
        sizes["rows"] = [old.shared.log.rows, new.shared.log.rows]
    else:  # Format 1 did not count the rows.
        sizes["pairs of user and item"] = [len(x.users.seen.values) for x in (old, new)]
    sizes["items on offer"] = [int(x.method.catalog.available.sum()) for x in (old, new)]
    for name, (before, after) in sizes.items():
        if _FACTOR * after < before:
            yield f"It has {after:,} {name}, against {before:,}."


def _lost(old: State, new: State) -> Iterator[str]:
    before, after = old.shared, new.shared
    if before.columns.kind != after.columns.kind:
        yield f"It learns from {after.columns.outcomes}, and not {before.columns.outcomes}."
    if before.categorised and not after.categorised:
        yield "Its items have no categories."
    if before.trial and before.trial.outcome != "undecided" and after.trial is None:
        yield (
            f"It forgets that a trial chose the arm '{before.trial.served}'. "
            f"Give the earlier model as {spelled('keep_trial')}."
        )
    if before.log and after.log:
        for name in before.log.columns:
            if name not in after.log.columns:
                yield f"Its log has no {STANDARD[name]} column."


def _rate(old: State, new: State, before: Profile, after: Profile) -> Iterator[str]:
    columns = new.shared.columns
    low, high = sorted((before.outcome, after.outcome))
    if old.shared.columns.kind == columns.kind and _FACTOR * low < high:
        yield (
            f"Its {columns.outcomes} come to {after.outcome:.3g} a row, "
            f"against {before.outcome:.3g}."
        )


def _times(old: State, new: State, before: Profile, after: Profile) -> Iterator[str]:
    if before.period is None or after.period is None:
        return
    (start, end), (new_start, new_end) = before.period, after.period
    if (hours := (end - new_end) / _HOUR) > 1:
        earlier = f"{hours / 24:,.1f} days" if hours > 24 else f"{hours:.1f} hours"
        yield f"Its log ends {earlier} earlier."
    # Logs of different days may rightly share no user, but logs of the same days must.
    is_shared = min(end, new_end) - max(start, new_start) > (end - start) / 2
    if is_shared and len(old.users.ids):
        kept = np.mean(new.users.ids.find(old.users.ids) >= 0)
        if kept < _KEPT_USERS and _FACTOR * len(new.users.ids) >= len(old.users.ids):
            yield f"It knows {kept:.0%} of the earlier user ids, though the logs' days overlap."


def _categories(old: State, new: State, before: Profile, after: Profile) -> Iterator[str]:
    if not (old.shared.categorised and new.shared.categorised):
        return
    was = dict(zip(old.shared.categories, before.share, strict=True))
    now = dict(zip(new.shared.categories, after.share, strict=True))
    gained = {name: share - was.get(name, 0) for name, share in now.items()}
    if (moved := sum(x for x in gained.values() if x > 0)) > _MOVED_SHARE:
        most = max(gained, key=gained.__getitem__)
        yield (
            f"{moved:.0%} of the rows have moved to other categories. "
            f"{most!r} went from {was.get(most, 0):.0%} to {now[most]:.0%}."
        )


def _skill(old: State, new: State) -> Iterator[str]:
    """Outcomes that were joined to the wrong rows leave every total as it was."""
    if old.shared.method != new.shared.method:
        return
    (before, evidence), (after, _) = _held_out_skill(old), _held_out_skill(new)
    if evidence > _CLEAR_SKILL and after < _KEPT_SKILL * before:
        yield (
            f"On held-out rows it tells {new.shared.columns.outcomes} apart {after / before:.0%} "
            "as well, as if they had been joined to the wrong rows."
        )


def _held_out_skill(state: State) -> tuple[float, float]:
    """How far outcomes differ between bins of predictions: relatively, and as a chi-square."""
    found = next(iter(state.method.diagnose(None, state.shared.seed).calibrations.values()), None)
    if found is None:
        return 0.0, 0.0
    mean = np.average(found.observed, weights=found.rows)
    squares = (found.observed - mean) ** 2
    spread = np.average(squares - found.error**2, weights=found.rows) / mean**2
    return max(float(spread), 0.0), float(squares.sum() / max(np.mean(found.error**2), 1e-300))
