"""Errors that a user can put right."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message gives the place, the cause and the remedy."""


class GuardError(InputError):
    """A new model looks broken beside the one that it would replace, which was left in place."""

    def __init__(self, message: str, problems: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.problems = problems
        """Each reason for the refusal, as a sentence."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the command that installs it."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that only comes with one of the package's extras."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which comes with the '{extra}' extra. "
            f'In your UpliftRec checkout, run: pip install ".[{extra}]"'
        ) from error


def require(holds: object, what: str) -> None:
    """For the `check()` of a saved class: raise unless `what` is as it should be."""
    if not holds:
        raise ValueError(f"inconsistent {what}")
