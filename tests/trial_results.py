"""The small model, as if it had read a trial with a given outcome."""

from dataclasses import replace

from small_models import fitted

import upliftrec as ur
from upliftrec.data.arms import ARMS
from upliftrec.methods.trial import ArmResult, Trial
from upliftrec.stats.lift import Lift

LIFTS = {
    "gain": Lift(0.2, 0.1, 0.3),
    "loss": Lift(-0.2, -0.3, -0.1),
    "undecided": Lift(0.02, -0.2, 0.3),
}


def with_trial(outcome, users=500, model=None, **fields):
    lift, state = LIFTS[outcome], (model or fitted()).state
    arms = (
        ArmResult(ARMS[0], users, 2.0, None),
        *(ArmResult(name, users, 2 + 2 * lift.value, lift) for name in ARMS[1:]),
    )
    trial = Trial(arms, outcome, "model-max-20%-per-category", lift, 10**5, 0.0, 6e5, **fields)
    return ur.UpliftRec.from_state(replace(state, shared=replace(state.shared, trial=trial)))
