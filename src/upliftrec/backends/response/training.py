"""Fit the response model: users in blocks, then additive statistics, then the shared update."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from upliftrec.backends.response.interest import Prior
from upliftrec.backends.response.mixture import learn_prior, split_prior
from upliftrec.backends.response.items import Items
from upliftrec.backends.response.model import Response
from upliftrec.backends.response.users import (
    EVIDENCE,
    LEVEL,
    PRECISION,
    TASTE,
    TASTE_PART,
    Rows,
    Totals,
    Users,
)
from upliftrec.core.arrays import Floats, Ints
from upliftrec.core.blocks import Blocks
from upliftrec.core.catalog import Catalog, Membership
from upliftrec.core.lanes import WIDTH
from upliftrec.core.progress import track

_USERS_PER_GROUP = 250
_WARM_UP = 5


@dataclass
class Block:
    """Some users' rows, and their states so far."""

    rows: Rows
    users: Users


class HeldOut(NamedTuple):
    """How each part of the prediction should be scaled to fit held-out rows, with its error."""

    scale: Floats
    error: Floats
    gain: float
    """Log-likelihood gained by taste."""

    @classmethod
    def of(cls, totals: Totals) -> "HeldOut":
        curvature, gradient = totals.held_out[:4], totals.held_out[4]
        inverse = np.linalg.inv(curvature + 1e-3 * np.eye(4))
        gain = gradient[TASTE_PART] + curvature[TASTE_PART, TASTE_PART] / 2
        return cls(1 + inverse @ gradient, np.sqrt(np.diag(inverse)), float(gain))

    def trusted(self, part: int, errors: float) -> float:
        """The part's scale, or 0 unless it is that many errors above 0."""
        return float(self.scale[part]) if self.scale[part] > errors * self.error[part] else 0.0


@dataclass
class Trainer:
    """The shared state of a fit in progress."""

    groups: Membership
    items: Items
    prior: Prior
    bounded: bool
    binary: bool
    noise: float = 1.0
    taste_scale: float = 1.0
    turn: Floats | None = field(default=None, repr=False)
    """The change of basis that users' tastes have yet to follow."""

    @classmethod
    def start(
        cls,
        catalog: Catalog,
        groups: Membership,
        shown: Floats,
        rate: Floats,
        bounded: bool,
        binary: bool,
    ) -> "Trainer":
        """`shown` counts each item's rows, and `rate` is each category's mean outcome."""
        rate = np.clip(rate, 1e-9, 0.98 if bounded else np.inf)
        levels = np.log(rate / (1 - rate) if bounded else rate)
        noise = 1.0 if bounded else float(rate.mean())
        return cls(
            groups, Items.blank(catalog, shown), Prior.around(levels), bounded, binary, noise
        )

    @property
    def response(self) -> Response:
        items = self.items
        vectors = np.empty((len(items.means) + 1, 2, WIDTH), np.float32)
        vectors[:-1, 0], vectors[:-1, 1] = items.means, items.variances
        vectors[-1] = 0
        vectors[-1, 0, 0], vectors[-1, 1, : items.rank + 1] = (
            items.means[:, 0].mean(),
            items.spread[: items.rank + 1],
        )
        return Response(
            self.prior,
            vectors,
            items.rank,
            items.feature_weights,
            self.bounded,
            self.noise,
            self.taste_scale,
        )

    def sweep(
        self, blocks: Blocks[Block], hold_out: bool, steps: int = 1, count: bool = True
    ) -> Totals:
        step = partial(_sweep, self.response, self.groups, self.turn, hold_out, steps, count)
        totals, self.turn = blocks.update(step), None
        if count and not self.binary:
            self.noise = max(float(totals.fit[1] / totals.fit[0]), 1e-3 * self.noise)
        return totals

    def learn_items(self, blocks: Blocks[Block], steps: int = 1) -> None:
        self.items = self.items.updated(self.sweep(blocks, False, steps).items, learn_spread=False)

    def shift_levels(self, change: Floats) -> None:
        """Move the prior to make up for multipliers that fell by `change`, in logs."""
        slope = 1 / (1 + np.exp(self.prior.mean)) if self.bounded else 1
        self.prior = self.prior.shifted(change / np.maximum(slope, 0.5))

    def finish(self, blocks: Blocks[Block]) -> Response:
        """Learn from every row, and leave each user in step with the final items."""
        self.learn_items(blocks)
        self.sweep(blocks, hold_out=False, count=False)
        return self.response

    def learn_interests(self, sample: Blocks[Block], most_groups: int, seed: int) -> None:
        """Learn the prior, and a first item quality, from a sample in memory."""
        for stage in track(range(7), "Learning interests", 7):
            self.learn_items(sample)
            users = Users.join(sample.sum(lambda block: [block.users]))
            groups = min(len(users.group) // _USERS_PER_GROUP, most_groups)
            if stage == 2 and groups > 1:
                self.prior = split_prior(self.prior, users.interest[:, LEVEL], groups, seed)
            self.prior = learn_prior(self.prior, users, 3 if stage < 2 else 8)

    def learn_taste(self, blocks: Blocks[Block], passes: int, seed: int) -> None:
        """Learn taste without the held-out rows, then keep as much of it as they bear out."""
        if not passes:
            return
        self.items = self.items.with_taste(seed)
        best = -np.inf
        for done in track(range(passes), "Learning taste", passes):
            totals = self.sweep(blocks, hold_out=True)
            settled = done >= _WARM_UP
            items = self.items.updated(totals.items, settled, MOM if done else 0)
            self.items, self.turn = items.aligned(totals.tastes, prune=settled)
            verdict = HeldOut.of(totals)
            if DEBUG:
                print(
                    done,
                    self.items.rank,
                    verdict.scale.round(2),
                    verdict.error.round(2),
                    round(verdict.gain, 1),
                    self.items.spread[:8].round(3),
                    np.diag(totals.tastes[0] / totals.tastes[0, 0, 0])[1:8].round(3),
                )
            if self.items.rank == 0 or (
                done > _WARM_UP + 1 and 0 < verdict.gain < 1.01 * best and STOP
            ):
                break
            best = max(best, verdict.gain)
        trust = verdict.trusted(TASTE_PART, 2.0)
        if trust == 0:
            self.items, self.turn = self.items.aligned(0 * totals.tastes + 1e-9, prune=True)
        self.taste_scale = min(trust, 1.5)


MOM = 0.5
DEBUG = False
STOP = True


def _sweep(
    response: Response, groups: Membership, turn: Floats | None, hold_out: bool, steps: int,
    count: bool, block: Block,
) -> Totals:  # fmt: skip
    if turn is not None:
        block.users.taste[:, TASTE] = np.einsum(
            "uk,kl->ul", block.users.taste[:, TASTE], turn, optimize=True
        )
    return response.sweep(block.rows, groups, block.users, steps, hold_out=hold_out, count=count)
