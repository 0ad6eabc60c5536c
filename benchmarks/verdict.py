"""Whether the verdict keeps its promises, in simulated worlds.

Usage: python benchmarks/verdict.py [WORLDS]
"""

import sys

import numpy as np

import upliftrec as ur

FIRST_SEED = 1000  # The forecast was developed on seeds below 100.
USERS = (250, 600, 1200)
EFFECTS = ("fatigue", "hump", "fatigue", "mixed", "binge")
KINDS = {
    "Meets the assumptions, with an effect": ("exact", EFFECTS),
    "Meets the assumptions, no effect": ("exact", ("flat",)),
    "Harder (default), with an effect": ("default", EFFECTS),
    "Confounded by mood, no effect": ("mood", ("flat",)),
}


def trial(preset, dose, users, seed):
    """For each baseline: the verdict, and the true change in clicks."""
    world = ur.simulate(preset, dose=dose, users=users, seed=seed, churn=0)
    model = ur.UpliftRec().fit(ur.Log(world.log, world.items))
    candidates = world.candidates(100)
    for against, given, lists in (
        ("the backend", None, model.recommend),
        ("a strong ranker", candidates, lambda **how: model.rerank(candidates, **how)),
    ):
        truth = world.clicks(lists()).sum() / world.clicks(lists(strength=0)).sum() - 1
        yield against, model.verdict(candidates=given), truth


def summarise(results):
    verdicts, truth = zip(*results, strict=True)
    moved = [(v.gain, t) for v, t in results if v.gain and v.gain.low < v.gain.high]
    covered = sum(gain.low <= t <= gain.high for gain, t in moved)
    said = np.array([verdict.kind == "gain" for verdict in verdicts])
    none = np.array(truth) <= 0
    means = np.mean([(gain.value, t) for gain, t in moved], 0) if moved else (0, 0)
    return (
        f"{covered} of {len(moved)} | {means[0]:+.1%} | {means[1]:+.1%} | "
        f"{said[~none].sum()} of {(~none).sum()} | {said[none].sum()} of {none.sum()}"
    )


def main():
    worlds = int(sys.argv[1]) if len(sys.argv) > 1 else 40
    print(
        "| Worlds | Against | Interval covers the truth, where lists change | Mean predicted "
        '| Mean true | "Gain" said of a gain | "Gain" said of none |\n' + "|---" * 7 + "|"
    )
    for number, (name, (preset, doses)) in enumerate(KINDS.items()):
        results = {}
        for k in range(worlds if preset == "exact" else worlds // 2):
            settings = doses[k % len(doses)], USERS[k % len(USERS)], FIRST_SEED * (number + 1) + k
            for against, *result in trial(preset, *settings):
                results.setdefault(against, []).append(result)
        for against, found in results.items():
            print(f"| {name} | {against} | {summarise(found)} |", flush=True)


if __name__ == "__main__":
    main()
