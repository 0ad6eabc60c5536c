"""Names short enough for a chart, which still tell its rows apart."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence

_LINE = 22
_START, _LONGEST_WORD = 11, 10


def short_labels(names: Sequence[str]) -> list[str]:
    """Each name on at most two lines. A long one keeps the part where it differs from the rest.

    >>> shop = "Electronics > Computers > Accessories > "
    >>> short_labels([shop + "Mice", shop + "Keyboards", "Books"])
    ['Electronics…\\nMice', 'Electronics…\\nKeyboards', 'Books']
    """
    names = [re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name) for name in names]
    labels = [_shortened(name, [*names[:k], *names[k + 1 :]]) for k, name in enumerate(names)]
    count, seen = Counter(labels), Counter[str]()
    for k, label in enumerate(labels):
        if count[label] > 1:
            seen[label] += 1
            labels[k] = f"{label} ({seen[label]})"
    return labels


def _shortened(name: str, others: Sequence[str]) -> str:
    lines = textwrap.wrap(name, _LINE)
    if len(lines) <= 2:
        return "\n".join(lines)
    differs = 0
    while differs < len(name) and (
        others := [x for x in others if x.startswith(name[: differs + 1])]
    ):
        differs += 1
    if differs < len(lines[0]):
        return f"{lines[0]}…\n{textwrap.wrap(name[::-1], _LINE)[0][::-1]}"
    word = max(name.rfind(" ", 0, min(differs, len(name) - 1)) + 1, differs - _LONGEST_WORD)
    return f"{name[:_START].rstrip()}…\n{_cut(name[word:])}"


def _cut(text: str) -> str:
    return text.strip() if len(text) <= _LINE else text[: _LINE - 1].strip() + "…"
