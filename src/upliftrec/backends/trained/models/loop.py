"""The training loop that every trained backend shares."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from upliftrec._native.threads import thread_count
from upliftrec.backends.trained.models.model import Model
from upliftrec.backends.trained.settings import TrainingSettings
from upliftrec.backends.trained.validation import DivergedError, Judge, hold_out
from upliftrec.data.training import Training
from upliftrec.errors import InputError
from upliftrec.progress import track

M = TypeVar("M", bound=Model)

# With fewer numbers than this in the tables, threads spend longer meeting than working.
_SMALL = 500_000


def fit(build: Callable[..., M], settings: TrainingSettings, data: Training, **inputs: Any) -> M:
    """Train `build(settings, data, **inputs)`, and return it as it was at its best epoch."""
    _check_device(settings.device)
    clicks = data.log.clicked().lengths
    if not ((clicks > 0) & (clicks < data.log.n_items)).any():
        raise InputError(
            f"{_name(settings)} has nothing to learn from: no user in the log has both "
            "a clicked item and an unclicked one. Give a log with clicks on several items."
        )
    small = (data.log.n_users + data.log.n_items) * settings.dimensions < _SMALL
    with _threads(1 if small else thread_count()), torch.enable_grad():
        epochs = settings.epochs
        if not _can_validate(data) and settings.holdout:
            trial = hold_out(data, settings.holdout)
            if _can_validate(trial):
                model = build(settings, trial, **inputs)
                epochs = train(model, settings, epochs, Judge(settings, trial))
        model = build(settings, data, **inputs)
        train(model, settings, epochs, Judge(settings, data) if _can_validate(data) else None)
    return model.eval()


def train(
    model: Model, settings: TrainingSettings, epochs: int, judge: Callable[..., float] | None
) -> int:
    """Leave the model at the epoch that `judge` likes best, or else the last. Return that epoch."""
    optimizer = make_optimizer(settings, model.learned())

    def advance(epoch: int) -> float | None:
        run_epoch(model.losses(), optimizer)
        due = judge and epoch >= settings.first_check and epoch % settings.check_every == 0
        if not due and epoch < epochs:
            return None
        factors = model.factors()
        with np.errstate(all="ignore"):
            if not np.isfinite(np.square(factors.user).sum() * np.square(factors.item).sum()):
                return math.nan
        return judge(factors) if judge else 0.0

    stage = f"Training {_name(settings)}"
    return keep_best(model, advance, epochs, settings.patience, stage)


def keep_best(
    model: Model,
    advance: Callable[[int], float | None],
    epochs: int,
    patience: int | None,
    stage: str,
) -> int:
    """Call `advance` for each epoch from 1, then restore the model's best state.

    `advance` trains, and returns how good the model is: None if unchecked, NaN if it diverged.
    """
    best, best_epoch, state, waited = -math.inf, 0, None, 0
    for epoch in track(range(1, epochs + 1), stage, epochs):
        value = advance(epoch)
        if value is None:
            continue
        waited += 1
        if value > best:
            best, best_epoch, waited = value, epoch, 0
            state = {name: x.clone() for name, x in model.state_dict().items()}
        if math.isnan(value) or waited == patience:
            break
    if state is None:
        raise DivergedError(f"{stage} diverged by epoch {epoch}. Lower the learning rate.")
    model.load_state_dict(state)
    return best_epoch


def run_epoch(losses: Iterable[Tensor], optimizer: torch.optim.Optimizer) -> None:
    parameters = [x for group in optimizer.param_groups for x in group["params"]]
    for loss in losses:
        for parameter in parameters:  # As zero_grad does, which costs a tenth of a small step.
            parameter.grad = None
        loss.backward()
        optimizer.step()


def make_optimizer(settings: TrainingSettings, parameters: Iterable[Any]) -> torch.optim.Optimizer:
    rate = settings.learning_rate
    if settings.optimizer == "adagrad":
        fused = settings.device == "cpu"
        return torch.optim.Adagrad(parameters, rate, initial_accumulator_value=1e-8, fused=fused)
    if settings.optimizer == "sgd":
        return torch.optim.SGD(parameters, rate)
    return torch.optim.Adam(parameters, rate, fused=True)


def _name(settings: TrainingSettings) -> str:
    return type(settings).__name__.removesuffix("Settings")


def _can_validate(data: Training) -> bool:
    return data.validation is not None and len(data.validation.values) > 0


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(
            f"Setting device = {device!r}: PyTorch cannot use it ({cause}). Set device to cpu."
        ) from None


@contextmanager
def _threads(limit: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, limit))
    try:
        yield
    finally:
        torch.set_num_threads(before)
