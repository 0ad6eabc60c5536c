"""The manual names everything that users can call or set, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import upliftrec as ur
from upliftrec.backends.registry import BACKENDS
from upliftrec.cli.app import COMMANDS
from upliftrec.methods.protocol import find_method
from upliftrec.ranking.policies.registry import POLICIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / "docs" / page).read_text("utf-8")


def test_the_reference_lists_every_public_name():
    wanted = [f"`{name}`" for name in (*COMMANDS, *BACKENDS, *POLICIES)]
    wanted += [f"ur.{name}" for name in ur.__all__]
    assert [name for name in wanted if name not in text("reference.md")] == []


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
