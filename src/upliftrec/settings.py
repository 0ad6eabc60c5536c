"""Components: their settings, and finding one by its name or as `mypackage:Mine`."""

from collections.abc import Mapping
from importlib import import_module
from inspect import signature
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from upliftrec.errors import InputError


class Settings(BaseModel):
    """Frozen and validated. The docstring under each field is its documentation."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(" ".join(map(self._explain, error.errors()))) from None

    @classmethod
    def _explain(cls, problem: Any) -> str:
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            known = ", ".join(cls.model_fields) or "none"
            return f"There is no setting '{name}'. The settings here are: {known}."
        cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
        return f"Setting {name} = {problem['input']!r}: {cause}." if name else f"{cause}."


def find(spec: str, table: Mapping[str, str], kind: str) -> Any:
    """Import what `spec` names: a key of `table`, whose values are `module:Name`, or such a value.

    >>> find("root", {"root": "math:sqrt"}, "function")(9)
    3.0
    """
    module, _, name = table.get(spec, spec).partition(":")
    if not name.isidentifier() or not all(part.isidentifier() for part in module.split(".")):
        raise InputError(
            f"There is no {kind} '{spec}'. Use one of {', '.join(table)}, "
            "or name your own as mypackage:Mine."
        )
    try:
        home = import_module(module)
    except ModuleNotFoundError as error:
        if spec in table:
            raise
        raise InputError(
            f"The {kind} '{spec}' needs the module '{error.name}', which Python cannot find. "
            "Install it, or add its folder to PYTHONPATH."
        ) from None
    if not hasattr(home, name):
        raise InputError(f"The module '{module}' has no {kind} '{name}'. Check the spelling.")
    return getattr(home, name)


def build(
    spec: object, settings: Mapping[str, Any], table: Mapping[str, str], kind: str, method: str
) -> Any:
    """The component that `spec` stands for, which must have `method`. A class takes `settings`."""
    found = find(spec, table, kind) if isinstance(spec, str) else spec
    if isinstance(found, type) and hasattr(found, method):
        try:
            signature(found.__init__).bind(None, **settings)  # type: ignore[misc]
        except TypeError as error:
            raise InputError(f"The settings do not fit the {kind} {spec!r}: {error}.") from None
        return found(**settings)
    if not callable(getattr(found, method, None)):
        name = spec if isinstance(spec, str) else type(spec).__name__
        raise InputError(f"'{name}' is not a {kind}: it needs a method called {method}.")
    if settings:
        raise InputError(
            f"This {kind} is already built, so it cannot take the settings "
            f"{', '.join(settings)}. Pass them when you build it."
        )
    return found
