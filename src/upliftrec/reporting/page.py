"""Fill the page's template."""

import io
import re
import warnings
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Any

import matplotlib.style
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from upliftrec import __version__
from upliftrec.model.profile import Profile
from upliftrec.reporting import changes, checks, glossary, plots
from upliftrec.reporting.decision import Decision
from upliftrec.reporting.facts import Curve, Facts
from upliftrec.spelling import respelled, spelled

_CURVES_SHOWN, _CURVES_DRAWN, _USER_CURVES = 12, 48, 8


def render(facts: Facts, decision: Decision, title: str) -> str:
    environment = Environment(
        loader=PackageLoader("upliftrec.reporting", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {"format": format, "code": _code, "svg": partial(_svg, count())}
    environment.globals["option"] = lambda *given: spelled(*given).strip("`")
    environment.globals |= {"plots": plots, "explained": glossary.explained, "keys": _keys}
    values = _values(facts, decision) | {"title": title, "version": __version__}
    # Text stays text, which the browser sets in its own fonts, so Matplotlib's need not have it.
    with matplotlib.style.context(["default", {"svg.fonttype": "none"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return environment.get_template("report.html").render(values)


def _values(facts: Facts, decision: Decision) -> dict[str, Any]:
    verdict, referee, user = facts.policy_value.verdict, facts.referee, facts.user
    curves = [(facts.names[x], facts.curve(x)) for x in facts.largest[:_CURVES_DRAWN]]
    groups: list[int] = [] if user is None else [x for x in user.groups if x < len(facts.names)]
    # Notes that send the reader to the report, or repeat the trial, have been acted on here.
    said = verdict.trial.summary if verdict.trial else None
    notes = [x for x in facts.state.notes if x != said and not re.search(r"\breport\b", x)]
    return {
        "facts": facts,
        "shared": facts.state.shared,
        "dates": _dates(facts.state.shared.log),
        "decision": decision,
        "verdict": verdict,
        "against": facts.policy_value.against,
        "change": facts.policy_value.change,
        "words": facts.words,
        "has_other_referee": referee is not None and referee is not facts.diagnosis,
        "is_randomised": referee is not None and referee.is_randomised,
        "curves": curves[:_CURVES_SHOWN],
        "folded": curves[_CURVES_SHOWN:],
        "most_moved": changes.most_moved(facts, decision.kind in ("serve", "trial")),
        "user": user,
        "why": user and changes.why(facts, user),
        "user_curves": user
        and [(facts.names[x], facts.user_curve(user, x)) for x in groups[:_USER_CURVES]],
        "evidence": checks.evidence(facts),
        "traps": referee.traps if referee else (),
        "notes": [x for x in notes if x not in decision.cautions],
    }


def _dates(log: Profile | None) -> str:
    """The log's first and last day, unless its times are not dates."""
    if log is None or log.period is None or not 3e8 < log.period[0] <= log.period[1] < 1e10:
        return ""
    days = (f"{datetime.fromtimestamp(x, UTC):%Y-%m-%d}" for x in log.period)
    return " to ".join(dict.fromkeys(days))


def _keys(named: list[tuple[str, Curve]]) -> dict[str, bool]:
    """Which of the marks that a legend may describe are drawn."""
    curves = [curve for _, curve in named]
    return {
        "naive": any(x.naive is not None and np.isfinite(x.naive).any() for x in curves),
        "after": any(x.after is not None for x in curves),
        "thin": not all(x.supported.all() for x in curves),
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
    pattern = r"`([^`]*)`|(--[a-z-]+(?: \d+(?:\.\d+)?)?)"
    escaped = Markup.escape(respelled(text))
    return Markup(re.sub(pattern, lambda x: f"<code>{x[1] or x[2]}</code>", escaped))
