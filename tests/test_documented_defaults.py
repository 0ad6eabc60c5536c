"""Every default that the manual gives for a setting is the code's."""

import re
from pathlib import Path

import pytest

from upliftrec.backends.registry import BACKENDS
from upliftrec.backends.trained.settings import TrainingSettings
from upliftrec.methods.protocol import find_method
from upliftrec.ranking.policies.registry import POLICIES
from upliftrec.settings import find
from upliftrec.simulation.settings import WorldSettings

DOCS = Path(__file__).parents[1] / "docs"
OWNERS = {
    "backends.md": [TrainingSettings],
    "method.md": [find_method("dose").settings],
    "paper-method.md": [find_method(name).settings for name in ("mtef", "adrf")],
    "simulator.md": [WorldSettings],
}
WORDS = {"on": True, "true": True, "off": False, "false": False, "none": None}
NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e-?\d+)?"


def rows(page, column):
    """The rows, as dicts, of each table that has a column which matches."""
    for table in re.findall(r"(?:^\|.*\n)+", (DOCS / page).read_text("utf-8"), re.MULTILINE):
        header, _, *body = (
            [x.strip() for x in line.split("|")[1:-1]] for line in table.splitlines()
        )
        for k, name in enumerate(header):
            if re.fullmatch(column, name):
                yield from ((re.findall(r"`(.+?)`", cells[0]), cells[k]) for cells in body)


def value(text):
    """What a cell says. Prose, such as "by the log", stands for a default of None."""
    if re.fullmatch(NUMBER, text):
        return float(text.replace(",", ""))
    word = text.lower().strip("`")
    return None if " " in word else WORDS.get(word, word)


def defaults(owners):
    fields = {name: x.default for owner in owners for name, x in owner.model_fields.items()}
    return {name: None if default == () else default for name, default in fields.items()}


def test_each_table_of_settings_is_checked():
    assert {page.name for page in DOCS.glob("*.md") if any(rows(page.name, "Default"))} == {*OWNERS}


@pytest.mark.parametrize("page", OWNERS)
def test_tables_of_settings(page):
    documented = {}
    for names, cell in rows(page, "Default"):
        if cell != "By backend":
            cells = cell.split(", ") if len(names) > 1 and ", " in cell else [cell] * len(names)
            documented |= zip(names, map(value, cells), strict=True)
    actual = defaults(OWNERS[page])
    assert len(documented) > 5 and documented == {name: actual[name] for name in documented}


@pytest.mark.parametrize(("page", "table"), [("backends.md", BACKENDS), ("policies.md", POLICIES)])
def test_each_components_defaults(page, table):
    cells = {names[0]: cell for names, cell in rows(page, "Defaults|Settings and defaults")}
    for name in table:
        actual = defaults([find(name, table, "component")])
        pairs = re.findall(
            rf"`(\w+)` (?:[^\x00-\x7f] )?({NUMBER}|on\b|off\b|`\w+`)", cells.get(name, "")
        )
        documented = {setting: value(text) for setting, text in pairs if setting in actual}
        assert documented == {setting: actual[setting] for setting in documented}, name
        assert documented or not actual, name
        assert {setting for setting, _ in pairs} <= {*actual}, name
