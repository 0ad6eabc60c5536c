"""What every command's tables have in common: several files, `--columns` and `--clicks`."""

import functools
import inspect
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Option
from typer.core import TyperCommand

from upliftrec.cli.options import COLUMNS, SECTIONS, Command, file_option
from upliftrec.data.sources import Source, table, with_clicks
from upliftrec.errors import InputError

_TABLES = (
    *("log", "candidates", "pairs", "lists", "truth", "against", "items", "recent", "before"),
    *("for_users", "user_vectors", "item_vectors", "scores", "user_features", "random_log"),
    *("validation", "groups", "samples", "histories"),
)
"""The parameters that are tables, if they are paths. `--columns` is for the first by default."""
_LOGS = "log", "recent"
_Columns = Annotated[
    list[str] | None,
    Option(
        "--columns",
        metavar="[TABLE:]NAMES",
        help="Name the columns of a file with no header, as A,B,C, or rename some, as "
        "item_id=product. TABLE is its path or its option, such as items. Repeatable.",
        rich_help_panel=COLUMNS,
    ),
]
_Clicks = Annotated[
    list[Path] | None, file_option("The log's clicks, if they were logged apart.", COLUMNS)
]


def with_tables(command: Command) -> Command:
    """The command, with each of its tables given as any number of files or globs."""
    own = inspect.signature(command, eval_str=True).parameters
    tables = [name for name in _TABLES if name in own and _is_path(own[name].annotation)]
    if not tables:
        return command
    log = next((name for name in _LOGS if name in tables), None)
    arguments = [name for name in tables if own[name].default is inspect.Parameter.empty]

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        given = {name: values[name] for name in tables} | {"clicks": values.pop("clicks", None)}
        paths = {key: x if isinstance(x, list) else [x] for key, x in given.items() if x}
        sources = _described(paths, values.pop("names") or [])
        if log and "clicks" in sources:
            if log not in sources:
                raise InputError(f"--clicks needs the impressions that they belong to: --{log}.")
            sources[log] = with_clicks(sources[log], sources.pop("clicks"))
        command(**values | {name: sources.get(name) for name in tables})

    keyword, added = inspect.Parameter.KEYWORD_ONLY, {"names": _Columns}
    added |= {"clicks": _Clicks} if log else {}
    parameters = [
        _repeatable(x) if name in tables and (name not in arguments or len(arguments) == 1) else x
        for name, x in own.items()
    ]
    parameters = [x.replace(kind=keyword) for x in parameters]
    parameters += [
        inspect.Parameter(k, keyword, default=None, annotation=x) for k, x in added.items()
    ]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {x.name: x.annotation for x in parameters}
    return wrapper


class TablesCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Under headings, which Typer itself prints only through Rich."""
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in SECTIONS}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(ctx):
                sections[getattr(parameter, "rich_help_panel", None) or usual].append(record)
        for title in (x for x in SECTIONS if sections[x]):
            with formatter.section(title):
                formatter.write_dl(sections[title])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuses `LOG --clicks a.csv b.csv`, as a shell expands a glob: b.csv would join LOG."""
        typed, rest = list(args), super().parse_args(ctx, args)
        flags = {"--clicks", *("--" + name.replace("_", "-") for name in _TABLES)}
        for argument in (x for x in self.params if x.nargs == -1):
            files = set(map(Path, ctx.params.get(argument.name or "") or ()))
            for flag, _, following in zip(typed, typed[1:], typed[2:], strict=False):
                if len(files) > 1 and flag in flags and Path(following) in files:
                    raise InputError(
                        f"It is not clear whether {following} belongs to {flag}. Put quotes "
                        f"around a glob, or repeat {flag} for each file, and give options last."
                    )
        return rest


def _is_path(annotation: Any) -> bool:
    return get_args(annotation)[:1] in ((Path,), (Path | None,))


def _repeatable(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, declared = get_args(parameter.annotation)
    several: Any = list[Path] if kind is Path else list[Path] | None
    return parameter.replace(annotation=Annotated[several, declared])


def _described(paths: dict[str, list[Path]], namings: list[str]) -> dict[str, Source]:
    sources: dict[str, Source] = {key: x if len(x) > 1 else x[0] for key, x in paths.items()}
    labels = {label: key for key, x in paths.items() for label in map(str, x)}
    labels |= {key.replace("_", "-"): key for key in paths}
    for naming in namings:
        label = max((x for x in labels if naming.startswith(f"{x}:")), key=len, default=None)
        if not paths or (label is None and ":" in naming.partition("=")[0]):
            raise InputError(
                f"--columns {naming} is for no table that was given. "
                f"Those are: {', '.join(paths).replace('_', '-') or 'none'}."
            )
        key = next(iter(paths)) if label is None else labels[label]
        sources[key] = table(sources[key], naming.removeprefix(f"{label}:"))
    return sources
