"""Fit the response model: users in blocks, then additive statistics, then the shared update."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec._native.blocks import Blocks
from upliftrec._native.simd import WIDTH
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose.preferences.interest import Prior
from upliftrec.dose.preferences.items import Items
from upliftrec.dose.preferences.mixture import count_segments, learn_prior, split_prior
from upliftrec.dose.preferences.model import Response
from upliftrec.dose.preferences.spectrum import ResidualProducts, find_loadings, residual_products
from upliftrec.dose.preferences.sweep import TASTE_PART, Totals, curvature_along
from upliftrec.dose.preferences.users import LEVEL, Rows, Users
from upliftrec.progress import track

_EM_ROUNDS = (3, 3, 11, 11, 11, 11)
_STALLED = 1.03


@dataclass
class Block:
    """Some users' rows, and their states so far."""

    rows: Rows
    users: Users
    residuals: Floats | None
    """Kept only while looking for taste, and learning it."""


@dataclass
class UserBlock(Block):
    log: Impressions


class HeldOut(NamedTuple):
    """How each part of the prediction should be scaled to fit held-out rows, with its error."""

    scale: Floats
    error: Floats

    @classmethod
    def of(cls, totals: Totals) -> "HeldOut":
        curvature, gradient = totals.held_out[:-1], totals.held_out[-1]
        inverse = np.linalg.inv(curvature + 1e-3 * np.eye(len(gradient)))
        return cls(1 + inverse @ gradient, np.sqrt(np.diag(inverse)))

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
    dispersion: float = 1.0
    """The variance of the residuals before taste, as a part of what the link implies."""

    @classmethod
    def start(
        cls, catalog: Catalog, groups: Membership, shown: Floats, rate: Floats, bounded: bool,
        binary: bool,
    ) -> Self:  # fmt: skip
        """`shown` counts each item's rows, and `rate` is each category's mean outcome."""
        rate = np.clip(rate, 1e-9, 0.98 if bounded else np.inf)
        prior = Prior.around(np.log(rate / (1 - rate) if bounded else rate))
        noise = 1.0 if bounded else float(rate.mean())
        return cls(groups, Items.blank(catalog, shown), prior, bounded, binary, noise)

    @property
    def response(self) -> Response:
        items = self.items
        vectors = np.zeros((len(items.means) + 1, 2, WIDTH), np.float32)
        vectors[:-1, 0], vectors[:-1, 1] = items.means, items.variances
        vectors[-1, 0, 0] = items.means[:, 0].mean()
        vectors[-1, 1, : items.rank + 1] = items.spread[: items.rank + 1]
        learned = self.bounded, self.noise, self.taste_scale
        return Response(self.prior, vectors, items.rank, items.feature_weights, *learned)

    def sweep(self, blocks: Blocks[Block], **how: Any) -> Totals:
        """Update every user, and return the sums. `how` goes to `Response.sweep`."""
        totals = blocks.update(partial(_sweep, self.response, self.groups, **how))
        # Residuals of rows that taste was fitted to would understate the noise.
        if not self.binary and totals.fit[0] and not self.items.rank:
            self.noise = max(float(totals.fit[1] / totals.fit[0]), 1e-2 * self.noise)
        elif totals.fit[0] and not self.items.rank:
            self.dispersion = min(float(totals.fit[1] / totals.fit[0]), 1.0)
        return totals

    def learn_items(
        self, blocks: Blocks[Block], keep_residuals: bool = False, **how: Any
    ) -> Totals:
        keep_residuals = keep_residuals or self.items.rank > 0
        totals = self.sweep(blocks, count=True, keep_residuals=keep_residuals, **how)
        # A row's own residual pulls its item's loadings outward, and uncertain tastes pull them
        # back by what the link expects of that. With smaller residuals, they would collapse.
        totals.items[:, 2] *= self.dispersion
        along = partial(_curvature_along, how.get("hold_out", False))
        self.items = self.items.updated(totals.items, lambda x: blocks.sum(partial(along, x)))
        return totals

    def learn_interests(self, sample: Blocks[Block], most_segments: int, seed: int) -> None:
        """Learn the prior, and a first item quality, from a sample in memory."""
        for stage, rounds in track(enumerate(_EM_ROUNDS), "Learning interests", len(_EM_ROUNDS)):
            self.learn_items(sample, steps=1 if stage else 2)
            users = Users.join(sample.sum(lambda block: [block.users]))
            if stage == 2 and (count := min(count_segments(users), most_segments)) > 1:
                self.prior = split_prior(self.prior, users.interest[:, LEVEL], count, seed)
            self.prior = learn_prior(self.prior, users, rounds)

    def learn_taste(self, blocks: Blocks[Block], passes: int, seed: int) -> None:
        """Learn taste without the held-out rows, then keep as much of it as they bear out."""
        self.learn_items(blocks, keep_residuals=passes > 0)
        if not passes:
            return
        loadings = find_loadings(
            lambda x: blocks.sum(partial(_residual_products, x)), len(self.items.means), seed
        )
        if not loadings.shape[1]:
            if self.items.features is not None:
                self._try_features(blocks)
            return
        self.items, best = self.items.with_taste(loadings), 0.0
        self.sweep(blocks, hold_out=True)
        for _ in track(range(passes), "Learning taste", passes):
            verdict = HeldOut.of(self.learn_items(blocks, hold_out=True))
            merit = (verdict.scale[TASTE_PART] / verdict.error[TASTE_PART]) ** 2
            if merit < _STALLED * best:
                break
            best = merit
        self.taste_scale = min(verdict.trusted(TASTE_PART, 2), 1.5)
        if self.taste_scale:
            self.learn_items(blocks)
        else:
            self._drop_taste(blocks)

    def _try_features(self, blocks: Blocks[Block]) -> None:
        """A log too thin to learn loadings from may still show who likes which features."""
        self.items = self.items.with_taste_for_features()
        verdict = HeldOut.of(self.sweep(blocks, count=True, hold_out=True, steps=2))
        # Few held-out rows say little, so their scale is pooled with a prior of 0.75 ± 0.4.
        sure, prior = verdict.error[TASTE_PART] ** -2, 0.4**-2
        scale = (sure * verdict.scale[TASTE_PART] + prior * 0.75) / (sure + prior)
        self.taste_scale = float(min(scale, 1.5))
        if scale < 0.1:
            self._drop_taste(blocks)

    def _drop_taste(self, blocks: Blocks[Block]) -> None:
        self.items, self.taste_scale = self.items.without_taste(), 1.0
        blocks.update(_forget_taste)

    def finish(self, blocks: Blocks[Block]) -> Response:
        """Leave each user in step with the final items."""
        self.sweep(blocks)
        return self.response


def _sweep(
    response: Response, groups: Membership, block: Block, keep_residuals: bool = False, **how: Any
) -> Totals:
    block.residuals = np.empty((len(block.rows.item), 2), np.float32) if keep_residuals else None
    return response.sweep(block.rows, groups, block.users, residuals=block.residuals, **how)


def _residual_products(loadings: Floats, block: Block) -> ResidualProducts:
    assert block.residuals is not None
    return residual_products(block.rows, block.residuals, loadings)


def _curvature_along(hold_out: bool, change: Floats, block: Block) -> Floats:
    assert block.residuals is not None
    return curvature_along(block.rows, hold_out, block.residuals, block.users.taste, change)


def _forget_taste(block: Block) -> None:
    block.users.taste[:, :, 1:] = 0
