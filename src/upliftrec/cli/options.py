"""Options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from upliftrec.data.columns import STANDARD, WORDS, Word

Command = Callable[..., None]

COLUMNS = "Columns and layouts"
BACKEND = "Your own backend"
PAPER = "Only for the paper's methods (--method mtef or adrf) and its backends"
SECTIONS = "Arguments", "Options", COLUMNS, BACKEND, PAPER
"""The headings of a command's --help, in order. An option names its own as `rich_help_panel`."""

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


def _limit_threads(context: typer.Context, count: int | None) -> int | None:
    """Polars and BLAS size their pools on import, so this runs while the options are parsed."""
    if count is not None:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(count)))
        from upliftrec._native.threads import limit_threads

        context.with_resource(limit_threads(count))
    return count


def _column_option(word: Word) -> Any:
    replaced = STANDARD["click"] if word.role == "outcome" else word.standard
    help = f"{word.help}, in place of {replaced}." if replaced else f"{word.help}."
    option = Option(metavar=word.metavar, help=help, show_default=False, rich_help_panel=COLUMNS)
    return Annotated[word.kind | None, option]


LogFile = Annotated[
    Path, Argument(metavar="LOG", help="Impressions, requests or events: files or globs.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that `fit` wrote.")]
ItemsFile = Annotated[
    Path | None, Option("--items", metavar="FILE", help="Items and their categories.")
]
ForUsers = Annotated[
    Path | None, Option("--for-users", metavar="FILE", help="A table with a column of user ids.")
]
Out = Annotated[
    Path | None,
    Option("--out", metavar="FILE", help="Write a .csv, .tsv, .csv.gz, .jsonl or .parquet file."),
]
MethodName = Annotated[str | None, Option(metavar="NAME", help="dose (the default), mtef or adrf.")]
N = Annotated[int, Option("-n", metavar="N", help="Items in each list.")]
Seed = Annotated[
    int | None, Option("--seed", metavar="N", min=0, help="The seed of all randomness.")
]
Threads = Annotated[
    int | None,
    Option(
        "--threads",
        metavar="N",
        min=1,
        max=1024,
        callback=_limit_threads,
        help="Use at most this many cores.",
    ),
]
Config = Annotated[
    Path | None, Option("--config", metavar="FILE.toml", help="Read settings from a file.")
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One setting, which overrides --config. Repeatable."),
]

LOG_OPTIONS = {name: _column_option(word) for name, word in WORDS.items()}


def option_group(name: str, options: dict[str, Any]) -> Callable[[Command], Command]:
    """A decorator that adds `options` to a command, and passes those given as the dict `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            given = {key: value for key in options if (value := values.pop(key)) is not None}
            command(**values, **{name: given})

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [x.replace(kind=keyword) for x in own if x.name != name] + [
            inspect.Parameter(key, keyword, default=None, annotation=annotation)
            for key, annotation in options.items()
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {x.name: x.annotation for x in parameters}
        return wrapper

    return decorate


log_options = option_group("columns", LOG_OPTIONS)
"""Adds --user, --item and the rest. The command takes `columns`, to pass on to `Log`."""


def file_option(help: str, section: str | None = None) -> Any:
    return Option(metavar="FILE", help=help, rich_help_panel=section)
