"""Fill the page's template."""

import io
import re
import warnings
from functools import partial
from itertools import count
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from upliftrec import __version__
from upliftrec.reporting import checks, plots
from upliftrec.reporting.facts import Facts
from upliftrec.spelling import respelled, spelled
from upliftrec.stats.lift import users_needed

_CURVES_SHOWN, _CURVES_DRAWN, _USER_CURVES = 12, 48, 8
_OTHER_LIFTS = (0.01, 0.02, 0.05)


def render(facts: Facts, title: str) -> str:
    environment = Environment(
        loader=PackageLoader("upliftrec.reporting", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"format": format, "code": _code, "svg": partial(_svg, count())}
    environment.globals["option"] = lambda *given: spelled(*given).strip("`")
    values = _values(facts) | {"title": title, "plots": plots, "version": __version__}
    # Text stays text, which the browser sets in its own fonts, so Matplotlib's need not have it.
    with matplotlib.style.context(["default", {"svg.fonttype": "none"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return environment.get_template("report.html").render(values)


def _values(facts: Facts) -> dict[str, Any]:
    verdict, change, referee = facts.policy_value.verdict, facts.policy_value.change, facts.referee
    method, user = facts.state.method, facts.user
    sizes = [(lift, users_needed(verdict.spread, lift)) for lift in _OTHER_LIFTS]
    return {
        "facts": facts,
        "verdict": verdict,
        "change": change,
        "words": facts.words,
        "has_other_referee": referee is not None and referee is not facts.diagnosis,
        "is_randomised": referee is not None and referee.is_randomised,
        "test_days": referee and referee.test_days,
        "other_tests": [(lift, users) for lift, users in sizes if users],
        "shown": facts.largest[:_CURVES_SHOWN],
        "folded": facts.largest[_CURVES_SHOWN:_CURVES_DRAWN],
        "replaced": change.mean_replaced,
        "user": user,
        "user_groups": []
        if user is None
        else user.groups[user.groups < len(facts.names)][:_USER_CURVES],
        "evidence": checks.evidence(facts),
        "traps": referee.traps if referee else (),
        "notes": [note for note in method.notes if not note.startswith("Verdict:")],
    }


def _svg(numbers: "count[int]", figure: Figure, label: str) -> Markup:
    """The figure as an element of the page. Matplotlib escapes the text in it."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": str(next(numbers))}):
        figure.savefig(text, format="svg", transparent=True)
    size, body = re.findall(r'viewBox="([^"]*)".*?</metadata>(.*)', text.getvalue(), re.S)[0]
    body = re.sub(r'<g id="[^"]*"', "<g", re.sub(r"<style.*?</style>", "", body, flags=re.S))
    opening = Markup('<svg role="img" aria-label="{}" viewBox="{}">').format(label, size)
    return opening + Markup(body)


def _code(text: str) -> Markup:
    """One of our own sentences, with its commands and options set as code."""
    pattern = r"`([^`]*)`|(--[a-z-]+)"
    escaped = Markup.escape(respelled(text))
    return Markup(re.sub(pattern, lambda x: f"<code>{x[1] or x[2]}</code>", escaped))
