"""`upliftrec demo`."""

import shlex
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from upliftrec.cli.console import print_table, say
from upliftrec.cli.options import Seed, Threads
from upliftrec.data.files import check_output
from upliftrec.errors import InputError

if TYPE_CHECKING:
    from upliftrec.simulation.world import World

_MODEL, _CANDIDATES, _LISTS = "model", "candidates.csv", "lists.csv"
_FIRST_PAGE, _PAGE, _LATER_LOG = "report-before-trial.html", "report.html", "log-with-trial.csv"


def demo(
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the logs, the model and the reports.")
    ] = Path("upliftrec-demo"),
    seed: Seed = None,
    threads: Threads = None,
) -> None:
    """Walk the whole path on simulated users: fit, report, trial, fit again, serve."""
    for path in (out / x for x in (_MODEL, _LISTS, _FIRST_PAGE, _PAGE, _LATER_LOG)):
        if path.exists() and not (out / "world.toml").exists():
            raise InputError(f"{path} exists and is not from a demo. Name another folder.")
        if out.is_dir():
            check_output(path)
    say("Simulating a log. The first run also compiles, which can take most of a minute.")

    from upliftrec import simulation
    from upliftrec._native.seeds import DEFAULT_SEED

    # With no items retired, the commands that it prints need no second catalogue.
    seed = DEFAULT_SEED if seed is None else seed
    world = simulation.simulate("choice", users=4000, slates=8, monotony=0.5, churn=0, seed=seed)
    simulation.write_world(world, out, candidates=100)
    say("Users click at most one item of a list, and tire of a category that fills it.")
    say("The ranker knows nothing of that, and shows more of what they last clicked.")
    with chdir(out):  # So that the reports' commands work in that folder.
        _walk(world)
    say("All of this is simulated: it shows how the method works, not what your log would gain.")
    say(f"Open {out / _FIRST_PAGE} and {out / _PAGE} in a browser.")
    say(f"Next: serve over HTTP, with upliftrec serve {shlex.quote(str(out / _MODEL))}")


def _walk(world: "World") -> None:
    from upliftrec.data.log import Log
    from upliftrec.data.output import write_table
    from upliftrec.estimator import UpliftRec
    from upliftrec.reporting import Report, report
    from upliftrec.simulation.contest import contest
    from upliftrec.simulation.trial_run import run_trial

    def fit(log: Log) -> UpliftRec:
        model = UpliftRec().fit(log)
        model.save(_MODEL)
        return model

    def read(model: UpliftRec, name: str, user: int | None = None) -> Report:
        title = "UpliftRec demo: simulated users"
        page = report(model, candidates=_CANDIDATES, for_user=user, title=title)
        page.save(name)
        say(f"   {page.decision.headline}. {page.decision.reason}")
        return page

    log = Log(world.log, world.items, features="brand,style")
    say(f"\n1. Fit, on {log.summary}.")
    model = fit(log)

    say("2. Read the report.")
    plan = read(model, _FIRST_PAGE).decision.plan or model.plan_trial(_CANDIDATES)

    days = plan.days or world.settings.days
    say(f"3. Run the trial: rerank --trial {plan.share:g} --strength 0, for {days} days.")
    later = run_trial(world, model, plan.share, days)
    write_table(later, _LATER_LOG)

    say("4. Fit again, on a log that includes the trial, and read the report again.")
    model = fit(Log(later, world.items, features="brand,style"))
    read(model, _PAGE, user=0)

    say(f"5. Serve: rerank writes everyone's lists to {_LISTS}. The simulator knows their worth.")
    candidates = world.candidates(100)
    write_table(model.rerank(candidates), _LISTS)
    print_table(contest(world, log, model, candidates), "True clicks per list of 10 (simulated)")
