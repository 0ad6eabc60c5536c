"""`upliftrec demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from upliftrec.cli.console import print_table, say
from upliftrec.cli.options import Seed, Threads
from upliftrec.data.files import check_output
from upliftrec.errors import InputError
from upliftrec.spelling import respelled


def demo(
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the log, the model and the report.")
    ] = Path("upliftrec-demo"),
    seed: Seed = None,
    threads: Threads = None,
) -> None:
    """Simulate a log, fit it, compare with the simulated truth, and write a report."""
    model_path, page_path = out / "model", out / "report.html"
    for path in (model_path, page_path):
        if path.exists() and not (out / "world.toml").exists():
            raise InputError(f"{path} exists and is not from a demo. Name another folder.")
        if out.is_dir():
            check_output(path)
    say("Simulating a log. The first run also compiles, which can take most of a minute.")

    from upliftrec import simulation
    from upliftrec._native.seeds import DEFAULT_SEED
    from upliftrec.data.log import Log
    from upliftrec.estimator import UpliftRec
    from upliftrec.reporting import report
    from upliftrec.simulation.contest import contest

    # With no items retired, the commands suggested at the end need no second catalogue.
    world = simulation.simulate("choice", churn=0, seed=DEFAULT_SEED if seed is None else seed)
    simulation.write_world(world, out)
    log = Log(world.log, world.items, features="brand,style")
    say("Users click at most one item of a list, and tire of a category that fills it.")
    say("The ranker knows nothing of that, and shows more of what they last clicked.")
    say(f"Fitting on {log.summary}.")
    model, candidates = UpliftRec().fit(log), world.candidates()
    model.save(model_path)
    print_table(contest(world, log, model, candidates), "True clicks per list of 10 (simulated)")

    page = report(model, candidates=candidates, for_user=0, title="UpliftRec demo: a simulated log")
    page.save(page_path)
    say("All of this is simulated: it shows how the method works, not what your log would gain.")
    say(f"From the log alone: {respelled(page.verdict.reason)}")
    say(f"Wrote the log, the model and the report to {out}. Open {page_path} in a browser.")
