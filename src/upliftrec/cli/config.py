"""Settings from `--config` and `--set`."""

import tomllib
from pathlib import Path
from typing import Any

from upliftrec.data.limits import MAX_CONFIG_BYTES, at_most
from upliftrec.errors import InputError


def read_settings(config: Path | None, assignments: list[str] | None) -> dict[str, Any]:
    """The file's settings, overridden by each KEY=VALUE. A dot in a key goes into a table.

    >>> read_settings(None, ["backend=als", "backend.factors=8", "half_life=none"])
    {'backend': {'name': 'als', 'factors': 8}, 'half_life': None}
    """
    settings = {} if config is None else _read_toml(config)
    for assignment in assignments or ():
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {assignment}: write it as KEY=VALUE.")
        *tables, last = key.strip().replace("-", "_").split(".")
        table = settings
        for name in tables:
            if not isinstance(table.get(name), dict):
                table[name] = {"name": table[name]} if name in table else {}
            table = table[name]
        if isinstance(table.get(last), dict):
            table, last = table[last], "name"
        table[last] = _value(text.strip())
    return settings


def component(settings: dict[str, Any], key: str, name: str | None) -> tuple[Any, dict[str, Any]]:
    """Take a backend's or a policy's name and settings out of `settings`. `name` overrides."""
    table = settings.pop(key, {})
    table = dict(table) if isinstance(table, dict) else {"name": table}
    configured = table.pop("name", None)
    return name or configured, table


def _read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the name.")
    at_most(path.stat().st_size, MAX_CONFIG_BYTES, f"Bytes in {path}", "Is it a settings file?")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}. Correct it.") from None


def _value(text: str) -> Any:
    if text.lower() in ("none", "null"):
        return None
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text
