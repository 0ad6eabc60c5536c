"""The page, in a real browser."""

import re
import shutil

import polars as pl
import pytest
from small_models import candidates, fitted, world
from trial_results import with_trial

import upliftrec as ur

QUESTIONS = [
    "1 Should I turn this on?",
    "2 What do users tire of?",
    "3 What would change?",
    "4 Why this list?",
    "5 Can I trust it?",
]
HOSTILE = [
    "<script>alert(1)</script>",
    "\"'><img src=x>",
    r"$\frac$ & =1+1",
    "</text></svg>{{7}}",
    "日本語 עברית " + "long" * 30,
]
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if (path := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report. Any error, dialog or further request fails the test."""
    context, trouble, file = browser.new_context(offline=True), [], tmp_path / "report.html"

    def visit(report, width=1200, **media):
        report.save(file)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(**media)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, trouble.append)
        page.on("request", lambda sent: sent.url == file.as_uri() or trouble.append(sent.url))
        page.goto(file.as_uri())
        return page

    yield visit
    context.close()
    assert trouble == []


@pytest.mark.parametrize(("method", "width"), [("dose", 1200), ("dose", 360), ("mtef", 360)])
def test_the_questions_are_answered_with_charts_that_fit(visit, method, width):
    page = visit(ur.report(fitted(method), candidates=candidates(), for_user=3), width)
    assert page.locator("h2").all_inner_texts() == QUESTIONS
    assert page.locator("#curves > .panels svg").count() == 5
    assert page.locator("#fits svg").count() == (method == "dose")
    for section in ("change", "user", "trust"):
        assert page.locator(f"#{section} svg").count() >= 1
    for fold in page.locator("summary").all():
        fold.click()
    for chart in page.locator("svg").all():
        box, drawn = chart.bounding_box(), chart.evaluate("x => x.getBBox().width")
        assert box["width"] > 140 and box["height"] > 80 and drawn > 100
        assert chart.locator("path").count() > 4
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_hostile_names_are_text(visit):
    names = {f"c{k}": name for k, name in enumerate(HOSTILE)}
    first = pl.col("category").str.head(2).replace(names)
    marked = {name: pl.format("<i>{}", name) for name in ("user_id", "item_id")}
    items = world().items.with_columns(first, item_id=marked["item_id"])
    model = ur.UpliftRec().fit(ur.Log(world().log.with_columns(**marked), items))
    page = visit(ur.report(model, for_user="<i>3", title="</title><b>x"), 360)
    assert sorted(page.locator("#curves > .panels figcaption").all_text_contents()) == sorted(
        HOSTILE
    )
    labels = page.locator("#change svg text").all_text_contents()
    assert all(any(x.startswith(name[:8]) for x in labels) for name in HOSTILE)
    assert page.locator("script, img, bdi i, h1 b").count() == 0
    assert "User <i>3" in page.locator("#user").inner_text() and page.title() == "</title><b>x"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def colours(page, selector, name):
    script = f"all => all.map(x => getComputedStyle(x).{name})"
    found = page.locator(selector).evaluate_all(script)
    return {tuple(map(int, re.findall(r"\d+", x)[:3])) for x in found if x.startswith("rgb(")}


def test_only_a_measured_gain_is_green(visit):
    for model, is_measured_gain in (
        (fitted(), False),
        (with_trial("undecided"), False),
        (with_trial("gain"), True),
    ):
        page = visit(ur.report(model, candidates=candidates()), 360)
        used = colours(page, "body *", "color") | colours(page, "body *", "backgroundColor")
        assert any(g > max(r, b) + 5 for r, g, b in used) == is_measured_gain
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("media", ["screen", "print"])
def test_charts_stand_out_from_the_page_in_a_dark_browser(visit, media):
    page = visit(ur.report(fitted()), color_scheme="dark", media=media)
    (paper,) = colours(page, "body", "backgroundColor")
    assert (sum(paper) < 200) == (media == "screen")
    assert all(abs(sum(ink) - sum(paper)) > 450 for ink in colours(page, "svg text", "fill"))


def test_printing_keeps_what_is_folded_and_what_is_shaded(visit):
    page = visit(ur.report(fitted()))
    table = page.locator("#change table")
    assert not table.is_visible()
    page.emulate_media(media="print")
    assert table.is_visible()
    key = page.locator(".legend .curve").first.evaluate(
        "x => [getComputedStyle(x).printColorAdjust, getComputedStyle(x).backgroundImage]"
    )
    assert key[0] == "exact" and "gradient" in key[1]
    page.emulate_media(media="screen")
    page.locator("#change summary").click()
    assert table.is_visible()


def test_a_notebook_shows_the_page_in_a_frame(browser):
    page = browser.new_page(offline=True)
    page.set_content(ur.report(fitted())._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("footer").wait_for()
    assert frame.locator("h2").all_inner_texts() == QUESTIONS
    assert page.locator("h2").count() == 0
