"""The manual names everything that users can call or set, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import upliftrec as ur
from upliftrec.backends.registry import BACKENDS
from upliftrec.methods.protocol import find_method
from upliftrec.ranking.policies.registry import POLICIES
from upliftrec.reporting.glossary import WORDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / "docs" / page).read_text("utf-8")


def test_the_reference_is_generated_for_every_public_name():
    generated = re.findall(
        r"^\.\. auto\w+:: upliftrec\.(\w+)\b(?!\.)", text("api.md"), re.MULTILINE
    )
    assert set(ur.__all__) <= set(generated)


@pytest.mark.parametrize(("page", "names"), [("backends.md", BACKENDS), ("policies.md", POLICIES)])
def test_every_component_is_documented(page, names):
    assert [name for name in names if f"| `{name}` |" not in text(page)] == []


def test_the_glossary_has_the_meanings_that_the_report_gives():
    meanings = dict(re.findall(r"^\| \*\*(.+)\*\* \| (.+) \|$", text("glossary.md"), re.MULTILINE))
    assert list(meanings) == sorted(meanings)
    assert {word: meanings.get(word) for word in WORDS} == {k: x for k, (_, x) in WORDS.items()}


@pytest.mark.parametrize(
    ("method", "page"),
    [("dose", "method.md"), ("mtef", "paper-method.md"), ("adrf", "paper-method.md")],
)
def test_every_setting_of_a_method_is_documented(method, page):
    fields = find_method(method).settings.model_fields
    assert [name for name in fields if f"`{name}`" not in text(page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
            assert anchor in slugs, f"{path}#{anchor}"
