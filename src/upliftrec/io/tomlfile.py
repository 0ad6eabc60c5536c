"""Write settings as a file that `--config` reads."""

from collections.abc import Mapping
from typing import Any

import tomli_w

from upliftrec.io.files import FilePath, atomic


def write_toml(settings: Mapping[str, Any], path: FilePath) -> None:
    """TOML has no null, so a setting that is None is left out, and takes its default."""
    with atomic(path) as draft:
        draft.write_text(tomli_w.dumps(_without_none(settings)), encoding="utf-8")


def _without_none(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_none(value) if isinstance(value, Mapping) else value
        for key, value in settings.items()
        if value is not None
    }
