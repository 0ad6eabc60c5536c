"""Options that take several values, as a command line or a URL writes them.

`upliftrec --help` imports this module, so it uses only the standard library.
"""

from typing import Any

from upliftrec.errors import InputError
from upliftrec.ranking.options import (
    EVERY_CATEGORY,
    Context,
    ItemIds,
    Option,
    Pins,
    Shown,
    SlotLimits,
)


def is_repeated(option: Option) -> bool:
    """Whether the option is written once for each of its values."""
    return any(map(option.takes, (ItemIds, Pins, Shown, SlotLimits, Context)))


def parse_repeated(option: Option, words: list[str], name: str) -> Any:
    """The value that the library takes. `name` is what a message calls the option.

    >>> from upliftrec.ranking.options import OPTIONS
    >>> parse_repeated(OPTIONS["pinned"], ["7", "ab==", "9=1"], "--pin")
    {'7': None, 'ab==': None, '9': 1}
    >>> parse_repeated(OPTIONS["max_slots"], ["3", "jazz=1"], "--max-slots")
    {'*': 3, 'jazz': 1}
    """
    if option.takes(ItemIds) or option.takes(Shown):
        return words
    parsed: dict[str, Any] = {}
    for word in words:
        key, equals, value = word.partition("=") if option.takes(Context) else word.rpartition("=")
        is_count = value.strip().isdecimal() and len(value) < 20
        if option.takes(Pins):
            parsed |= {key: int(value)} if key and is_count else {word: parsed.get(word)}
        elif option.takes(Context) and key and equals:
            parsed[key.strip()] = value
        elif option.takes(SlotLimits) and is_count:
            parsed[key.strip() if equals else EVERY_CATEGORY] = int(value)
        else:
            raise InputError(f"{name} {word[:60]}: write it as {option.metavar}.")
    return parsed
