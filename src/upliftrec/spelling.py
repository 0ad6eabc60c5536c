"""How a message names an option: as a Python keyword, a command-line flag or a JSON key."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ODD_FLAGS = {"n": "-n", "pinned": "--pin", "users": "--for-users"}
_SAVED = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1)[^\\])*\1|`(\w+)=("\w*"|\d+(?:\.\d+)?)?`""")
"""A user's value in quotes, or else a keyword and its value, if it has one."""

_in_command = False  # True of the whole process, so that it holds on every thread.
_request_keys: ContextVar[Collection[str]] = ContextVar("request_keys", default=())


def spelled(keyword: str, value: str | float | None = None) -> str:
    """An option as the caller would write it. Call it when the message is made, not on import.

    >>> print(spelled("threshold"), spelled("score_kind", "rank"))
    `threshold=` `score_kind="rank"`
    >>> with as_flags():
    ...     print(spelled("threshold"), spelled("score_kind", "rank"))
    --threshold --score-kind rank
    >>> with as_keys({"score_kind"}):
    ...     print(spelled("score_kind", "rank"))
    "score_kind": "rank"
    """
    literal = "" if value is None else json.dumps(value, ensure_ascii=False)
    if keyword in _request_keys.get():
        return f'"{keyword}": {literal}' if literal else f'"{keyword}"'
    if not _in_command:
        return f"`{keyword}={literal}`"
    flag = _ODD_FLAGS.get(keyword, "--" + keyword.replace("_", "-"))
    return flag if value is None else f"{flag} {value if value != '' else repr(value)}"


def respelled(saved: str) -> str:
    """A model's note or verdict, with its options as the caller would write them.

    Saved text cannot depend on who fitted the model, so it always has Python's spelling, written
    out. A user's values in it must be in quotes, which are left as they are.

    >>> with as_flags():
    ...     respelled("A loss in '`n=`'. `strength=0` avoids it.")
    "A loss in '`n=`'. --strength 0 avoids it."
    """

    def respell(found: re.Match[str]) -> str:
        _, keyword, value = found.groups()
        return spelled(keyword, value and json.loads(value)) if keyword else found[0]

    return _SAVED.sub(respell, saved)


def in_command() -> bool:
    """Whether the caller is the command line, for text that shows a whole command."""
    return _in_command


@contextmanager
def as_flags() -> Iterator[None]:
    """Name flags, while a command runs."""
    global _in_command
    before, _in_command = _in_command, True
    try:
        yield
    finally:
        _in_command = before


@contextmanager
def as_keys(keys: Collection[str]) -> Iterator[None]:
    """Name `keys` as JSON does, while a request is answered. Other options are the server's own."""
    token = _request_keys.set(keys)
    try:
        yield
    finally:
        _request_keys.reset(token)
