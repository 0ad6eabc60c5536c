"""`upliftrec tune`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from upliftrec.cli.config import component, read_settings
from upliftrec.cli.console import check_table_output, say
from upliftrec.cli.options import (
    Config,
    ItemsFile,
    LogFile,
    MethodName,
    N,
    Seed,
    Set,
    Threads,
    file_option,
    log_options,
)
from upliftrec.data.files import check_output
from upliftrec.errors import InputError


@log_options
def tune(
    log: LogFile,
    out: Annotated[Path, Option(metavar="FILE.toml", help="The config to write, for `fit`.")],
    columns: dict[str, Any],
    items: ItemsFile = None,
    method: MethodName = None,
    backend: Annotated[
        str | None, Option(metavar="NAME", help="A backend, as for `fit`. It is tuned first.")
    ] = None,
    validation: Annotated[
        Path | None, file_option("Held-out clicks, in place of a split by time.")
    ] = None,
    holdout: Annotated[
        float, Option(metavar="X", help="The latest part of the log to validate on.")
    ] = 0.2,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="recall, ndcg, ndcg_shown or r2.")
    ] = None,
    n: N = 10,
    trials: Annotated[int, Option(metavar="N", help="Settings of the method to try.")] = 60,
    backend_trials: Annotated[int, Option(metavar="N", help="And of the backend.")] = 20,
    trials_out: Annotated[Path | None, file_option("Write a table of every trial.")] = None,
    config: Config = None,
    set: Set = None,
    seed: Seed = None,
    threads: Threads = None,
    user_features: Annotated[Path | None, file_option("As for `fit`.")] = None,
    random_log: Annotated[Path | None, file_option("As for `fit`.")] = None,
) -> None:
    """Choose settings on held-out data, and write a config for `fit`.

    A setting given by --set or --config is held fixed, and a list such as groups=[2,5] is searched.
    Finished trials are kept in a folder beside --out, so the same command resumes.
    """
    inputs = (log, items, validation, config, user_features, random_log)
    check_output(out, inputs)
    check_table_output(trials_out, *inputs, out)
    settings = read_settings(config, set)
    spec, backend_settings = component(settings, "backend", backend)
    given = {"method": method, "seed": seed, "threads": threads}
    settings |= {key: value for key, value in given.items() if value is not None}
    options: dict[str, Any] = {
        "backend": spec,
        "backend_settings": backend_settings,
        "validation": validation,
        "holdout": holdout,
        "metric": metric,
        "n": n,
        "trials": trials,
        "backend_trials": backend_trials,
        "journal": out.with_name(f"{out.name}.trials"),
        "user_features": user_features,
        "random_log": random_log,
    }
    if misplaced := sorted(options.keys() & settings.keys()):
        raise InputError(f"'{misplaced[0]}' is not a setting of a method. See tune --help.")

    from upliftrec.data.log import Log
    from upliftrec.data.output import write_table
    from upliftrec.tuning import tuner

    tuned = tuner.tune(Log(log, items, **columns), **settings, **options)
    tuned.save(out)
    if trials_out is not None:
        write_table(tuned.trials, trials_out)
    say(f"Tried {len(tuned.trials):,} settings, and wrote the best to {out}.")
    say(tuned.summary)
