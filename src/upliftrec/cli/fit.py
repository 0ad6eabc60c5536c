"""`upliftrec fit`."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from upliftrec.cli.config import component, read_settings
from upliftrec.cli.console import say
from upliftrec.cli.options import (
    BACKEND,
    PAPER,
    Config,
    ItemsFile,
    LogFile,
    MethodName,
    Seed,
    Set,
    Threads,
    file_option,
    log_options,
)
from upliftrec.data.columns import STANDARD
from upliftrec.data.files import check_output
from upliftrec.errors import InputError
from upliftrec.spelling import respelled


@log_options
def fit(
    log: LogFile,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    columns: dict[str, Any],
    items: ItemsFile = None,
    guard: Annotated[
        bool,
        Option(
            "--guard",
            help="Leave the model at --out in place, and exit 3, if the new one looks broken "
            "beside it.",
        ),
    ] = False,
    keep_trial: Annotated[
        Path | None,
        Option(
            metavar="MODEL",
            help="An earlier model, whose trial's choice is kept. It may be the same as --out.",
        ),
    ] = None,
    method: MethodName = None,
    backend: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Who likes what: als, ease, mf and others, or mypackage:Mine. "
            "Its settings are --set backend.KEY=VALUE.",
        ),
    ] = None,
    config: Config = None,
    set: Set = None,
    seed: Seed = None,
    threads: Threads = None,
    user_vectors: Annotated[
        Path | None, file_option("Your own user embeddings, as the backend.", BACKEND)
    ] = None,
    item_vectors: Annotated[
        Path | None, file_option("The item embeddings that go with them.", BACKEND)
    ] = None,
    scores: Annotated[
        Path | None, file_option("Your own user_id, item_id and score, as the backend.", BACKEND)
    ] = None,
    user_features: Annotated[
        Path | None, file_option("For idcf and fm: user ids and their features.", PAPER)
    ] = None,
    random_log: Annotated[
        Path | None,
        file_option("For ips-explicit, autodebias and interd: randomly assigned rows.", PAPER),
    ] = None,
    validation: Annotated[
        Path | None, file_option("For a trained backend: held-out clicks, to stop early on.", PAPER)
    ] = None,
    groups: Annotated[
        Path | None, file_option("For mtef and adrf: each category's group.", PAPER)
    ] = None,
    samples: Annotated[
        Path | None, file_option("For mtef and adrf: ready-made samples.", PAPER)
    ] = None,
    histories: Annotated[
        Path | None, file_option("The clicks before each of those samples.", PAPER)
    ] = None,
) -> None:
    """Learn from an impression log, and write a model."""
    tables = {"user_features": user_features, "random_log": random_log, "validation": validation}
    tables |= {"groups": groups, "samples": samples, "histories": histories}
    check_output(out, (log, items, config, user_vectors, item_vectors, scores, *tables.values()))
    settings = read_settings(config, set)
    spec, backend_settings = component(settings, "backend", backend)
    given = {"method": method, "seed": seed, "threads": threads}
    settings |= {key: value for key, value in given.items() if value is not None}

    from upliftrec.backends.tables import Embeddings, Scores
    from upliftrec.data.log import Log
    from upliftrec.estimator import UpliftRec
    from upliftrec.model.guard import read_incumbent
    from upliftrec.model.trial_fit import warn_if_forgotten

    if (user_vectors is None) != (item_vectors is None):
        raise InputError("--user-vectors and --item-vectors go together. Give both.")
    if sum(x is not None for x in (spec, user_vectors, scores)) > 1:
        raise InputError("--backend, --user-vectors and --scores each give a backend. Choose one.")
    if user_vectors is not None:
        spec = Embeddings(user_vectors, item_vectors)
    elif scores is not None:
        spec = Scores(scores)
    settings["backend_settings"] = backend_settings
    model = UpliftRec(backend=spec, **settings)
    data = Log(log, items, **columns)
    model.fit(data, **tables, keep_trial=keep_trial)
    if not guard and model.trial is None:
        with suppress(InputError):  # What is overwritten need not be a model.
            old = read_incumbent(out)
            warn_if_forgotten(old.shared.trial if old else None, None)
    model.save(out, guard=guard)
    say(f"Fitted {model.method} on {data.summary}, and wrote {out}.")
    named = (
        x if STANDARD.get(word, word) == x else f"{x} as {word}" for word, x in data.used.items()
    )
    say(f"Columns used: {', '.join([*named, *data.columns.context])}.")
    for note in model.notes:
        say(respelled(note))
    say("Next: read the report, which says what to do.")
    say(f"  upliftrec report {shlex.quote(str(out))} --candidates candidates.csv --out report.html")
