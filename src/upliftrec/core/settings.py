"""The base of every component's settings."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from upliftrec.core.errors import InputError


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
