"""The options of the commands that make lists."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from upliftrec.cli.config import component, read_settings
from upliftrec.cli.console import check_table_output, say
from upliftrec.cli.options import Command, Config, Set, file_option, option_group
from upliftrec.errors import InputError
from upliftrec.ranking.options import OPTIONS, Option
from upliftrec.ranking.written import is_repeated, parse_repeated
from upliftrec.spelling import as_flags, spelled

# A component's settings have no option of their own. They are given as `policy.KEY`.
_OPTIONS = {name: x for name, x in OPTIONS.items() if name.removesuffix("_settings") == name}
_MAY_BE_FILES = {"blocked", "above"}
_Items = Annotated[
    Path | None, file_option("Today's catalogue: adds new items and retires absent ones.")
]
_Recent = Annotated[
    Path | None, file_option("Impressions since the fit, to personalise without a refit.")
]


def serving_options(
    *, candidates: bool = False, server: bool = False
) -> Callable[[Command], Command]:
    """Adds -n, --strength and the rest. The command takes `serving`, for `serving_keywords`."""
    options = {
        name: _declared(option)
        for name, option in _OPTIONS.items()
        if (candidates or not option.needs_candidates) and (option.over_http or not server)
    }
    options["items"] = _Items
    if not server:  # There, recent impressions come with each request.
        options |= {"recent": _Recent, "config": Config, "set": Set}
    return option_group("serving", options)


def serving_keywords(
    serving: dict[str, Any], out: Path | None, *inputs: Path | None, candidates: bool = False
) -> dict[str, Any]:
    """The keywords of `recommend` and `rerank`. Refuses an `out` that names any input."""
    given = {key: value for key, value in serving.items() if value != []}
    check_table_output(out, *inputs, *map(given.get, ("items", "recent", "config")))
    keywords = read_settings(given.pop("config", None), given.pop("set", None))
    policy, policy_settings = component(keywords, "policy", given.pop("policy", None))
    if unknown := keywords.keys() - _OPTIONS.keys():
        raise InputError(
            f"There is no setting '{min(unknown)}' for making lists. "
            f"The settings here are: {', '.join(_OPTIONS)}."
        )
    for name, option in _OPTIONS.items():
        if option.needs_candidates and not candidates:
            keywords.pop(name, None)  # One config file may serve both commands.
        if name in given and is_repeated(option):
            given[name] = parse_repeated(option, given[name], _flag(option))
    if policy is not None or policy_settings:
        given |= {"policy": policy, "policy_settings": policy_settings}
    keywords |= given
    for name in keywords.keys() & _MAY_BE_FILES:
        keywords[name] = _file_or_ids(name, keywords[name], out)
    return keywords


def read_context(words: list[str] | None) -> dict[str, str] | None:
    """What a `ContextValues` holds, as the library takes it."""
    option = OPTIONS["context"]
    return parse_repeated(option, words, _flag(option)) if words else None


def say_next_step(keywords: dict[str, Any]) -> None:
    """After lists that are an experiment."""
    for column in ("trial", "jitter"):
        if keywords.get(column):
            say(f"Next: log the {column} column with each row that you serve, and then fit again.")


def _flag(option: Option) -> str:
    with as_flags():
        return spelled(option.name)


@cache
def _declared(option: Option) -> Any:
    """The option as Typer takes it. The library checks the value, as it does for any caller."""
    kind: Any = next((number for number in (int, float) if option.takes(number)), str)
    help = option.help
    if is_repeated(option):
        kind, help = list[str], f"{help} Repeatable."
    if option.name in _MAY_BE_FILES:
        help += " Or name a file that has item_id."
    if f"{option.name}_settings" in OPTIONS:
        help += f" Its settings are --set {option.name}.KEY=VALUE."
    if option.default is not None:
        help += f"  [default: {option.default}]"
    metavar = option.metavar or "|".join(option.choices)
    return Annotated[kind | None, typer.Option(_flag(option), metavar=metavar, help=help)]


def _file_or_ids(name: str, value: Any, out: Path | None) -> Any:
    from upliftrec.data.named import gives_a_table

    words = value if isinstance(value, list) else [value]
    if not any(isinstance(word, str) and gives_a_table(word) for word in words):
        return value
    if len(words) > 1:
        raise InputError(f"{_flag(OPTIONS[name])} takes ids or one file, not both.")
    check_table_output(out, Path(words[0]))
    return Path(words[0])


ContextValues: Any = _declared(OPTIONS["context"])
"""--context, for a command that has no other list option. `read_context` reads it."""
