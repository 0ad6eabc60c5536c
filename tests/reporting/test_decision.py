"""The decision, its commands, and the sentences on what changes."""

import re
import shlex
from dataclasses import replace
from html import unescape

import dose_worlds
import polars as pl
import pytest
from small_models import candidates, fitted, world
from trial_results import with_trial

import upliftrec as ur
from upliftrec.cli import main
from upliftrec.reporting.labels import short_labels
from upliftrec.spelling import as_flags


def text(report, section="verdict"):
    end = "p" if section == "why" else "section"
    html = re.search(rf'id="{section}">(.*?)</{end}>', report.html, re.S)
    return " ".join(unescape(re.sub(r"<[^>]*>", "", html[1])).split())


def refit(log, **columns):
    return ur.UpliftRec().fit(ur.Log(log, world().items, **columns))


def popular(model=None):
    """A model, by default the small one, with a thousand times its traffic."""
    state = (model or fitted()).state
    traffic = tuple(replace(x, users=1000 * x.users) for x in state.shared.traffic)
    return ur.UpliftRec.from_state(replace(state, shared=replace(state.shared, traffic=traffic)))


def test_a_predicted_gain_asks_for_the_planned_trial():
    decision = ur.report(popular(), candidates=candidates()).decision
    plan = popular().plan_trial(candidates(), lift=popular().verdict(candidates()).gain.value)
    assert decision.kind == "trial"
    assert decision.headline == f"Run a trial on {plan.users:,} users for {plan.days} days"
    assert f"trial={plan.share}" in decision.steps[0].command and not decision.cautions


@pytest.mark.parametrize(
    ("users", "headline"), [(3000, "Run an A/B test on"), (20, "Log more users first")]
)
def test_a_gain_with_too_little_traffic_for_a_trial(users, headline):
    state = dose_worlds.fitted()[1].state
    traffic = tuple(replace(x, users=users, spread=30.0) for x in state.shared.traffic)
    model = ur.UpliftRec.from_state(replace(state, shared=replace(state.shared, traffic=traffic)))
    report = ur.report(model)
    assert report.verdict.kind == "gain" and report.decision.headline.startswith(headline)


@pytest.mark.parametrize(
    ("outcome", "users", "kind"),
    [
        ("gain", 500, "serve"),
        ("loss", 500, "leave off"),
        ("undecided", 20, "trial"),
        ("undecided", 10**6, "leave off"),
    ],
)
def test_a_trial_decides(outcome, users, kind):
    model = with_trial(outcome, users, popular(), cautions=("The arms are uneven.",))
    report = ur.report(model, candidates=candidates())
    assert report.decision.kind == kind and "The arms are uneven." in report.decision.cautions
    assert str(model.trial.gain) in text(report) and str(report.verdict.predicted) in text(report)


@pytest.mark.parametrize(
    ("model", "headline"),
    [
        (lambda: fitted("mtef"), "Add the log first"),
        (lambda: refit(world().log, rating="click", threshold=1), "Log the lists that you serve"),
        (lambda: refit(world().log.drop("slate_id", "timestamp")), "Log an id for each list"),
        (lambda: refit(world().log.filter(pl.col("click").any().over("slate_id"))), "Log every"),
    ],
)
def test_a_log_that_cannot_tell_is_told_what_it_lacks(model, headline):
    decision = ur.report(model(), candidates=candidates()).decision
    assert decision.kind == "log first" and decision.headline.startswith(headline)


def test_a_log_of_anonymous_visitors_is_told_to_log_ids():
    tired = dose_worlds.world()
    model = dose_worlds.fit(tired, tired.log.with_columns(user_id=None))
    report = ur.report(model, candidates=tired.candidates(40, range(300)))
    assert report.decision.headline == "Log user ids first"


def test_cautions_stand_in_the_box_with_the_headline():
    few = ur.simulate(users=30, slates=60, items=150, categories=5, churn=0, dose="fatigue")
    report = ur.report(ur.UpliftRec().fit(ur.Log(few.log, few.items)))
    box = report.html.partition('class="verdict ')[2].partition('class="step"')[0]
    assert report.decision.kind != "serve"
    assert re.search(r"only \d\d? users", box) and "never have served" in box


def test_where_no_list_changes_nothing_is_prescribed_or_marked():
    flat = ur.simulate("ranker", users=300, items=150, categories=5)
    model = ur.UpliftRec().fit(ur.Log(flat.log, flat.items))
    report = ur.report(model, candidates=flat.candidates(30), for_user=3)
    assert report.decision.kind == "leave off" and "No list would differ" in text(report)
    for absent in ("trial on", "A/B", "with the model", 'class="after"', "over-shown", "Shaded"):
        assert absent.lower() not in report.html.lower()
    assert text(report, "why") == "Their list stays as it is."


def test_the_printed_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world().log.rename({"user_id": "who is it"}).write_csv("log.csv")
    world().items.write_csv("items.csv")
    candidates().write_csv("my candidates.csv")
    named = ur.UpliftRec().fit(ur.Log("log.csv", "items.csv", user="who is it")).state
    shared = replace(named.shared, traffic=popular().state.shared.traffic)
    before = ur.UpliftRec.from_state(replace(named, shared=shared))
    for model in (before, with_trial("gain", model=before)):
        model.save("my model")
        with as_flags():
            steps = ur.report("my model", candidates="my candidates.csv", n=5).decision.steps
        for step in steps:
            with pytest.raises(SystemExit) as stop:
                main(shlex.split(step.command)[1:])
            assert stop.value.code == 0, step.command
        names = {"ur": ur, "model": model}
        for step in ur.report(model, candidates="my candidates.csv", n=5).decision.steps:
            exec(step.command, names)
        assert names["lists"].equals(pl.read_csv("lists.csv", schema=names["lists"].schema))
        assert names["lists"]["rank"].max() == 5
    assert ur.load("my model").trial.kept and ur.load("model").trial.kept


def shares(lists):
    parts = lists.select(pl.col("category").cast(pl.String).str.split("|"))
    parts = parts.with_columns(part=1 / pl.col("category").list.len() / len(lists))
    return dict(parts.explode("category").group_by("category").sum().iter_rows())


def test_every_section_compares_with_the_same_lists():
    before, after = (shares(popular().rerank(candidates(), strength=x)) for x in (0, 1))
    report = ur.report(popular(), candidates=candidates())
    changes = text(report, "change")
    moved = sorted(before, key=lambda name: after[name] - before[name])
    for title, name in (("over-shown", moved[0]), ("under-shown", moved[-1])):
        said = re.search(
            rf"Most {title}: “{name}”, from (.*?)% of slots to (.*?)%", changes
        ).groups()
        assert [float(x) / 100 for x in said] == pytest.approx(
            [before[name], after[name]], abs=6e-4
        )
        *_, today, then = report.plot_curve(name).axes[0].lines
        drawn = today.get_xdata()[0], then.get_xdata()[0]
        assert drawn == pytest.approx((before[name], after[name]))


def test_one_sentence_says_why_a_list_changed():
    lists = fitted().rerank(candidates())
    user = lists.filter(pl.col("original_rank") > 10)["user_id"].mode().min()
    table = fitted().explain(user, candidates())
    row = table.sort(pl.col("share_after") - pl.col("share_before")).row(0, named=True)
    why = text(ur.report(fitted(), candidates=candidates(), for_user=user), "why")
    assert why.startswith(f"“{row['category']}” goes from {10 * row['share_before']:g} slots")
    assert f"rises from {row['ctr_before']:.1%} to {row['ctr_after']:.1%}" in why


def test_age_is_drawn_and_named_where_it_changes_lists():
    news = ur.simulate("news", users=500, policy="ranker", log_score=True, stale_ranker=True)
    model, offered = ur.UpliftRec().fit(ur.Log(news.log, news.items)), news.candidates(40, range(9))
    report = ur.report(model, candidates=offered, for_user=3)
    assert "an item's age" in text(report, "why") and "fewer of them" not in text(report, "why")
    assert "age: new items" in text(report, "curves").partition("do not act on")[0]
    drawn = report.plot_past("age", "new items").axes[0].lines[1].get_ydata()
    assert drawn[0] > 3 * drawn[-1]
    with pytest.raises(ur.InputError, match="new items"):
        report.plot_past("weather")


@pytest.mark.parametrize(
    ("preset", "chart", "cause"),
    [("repeats", "shown again", "already seen"), ("boredom", "seen lately", "lately seen much")],
)
def test_earlier_visits_are_drawn_and_named_where_they_change_lists(preset, chart, cause):
    tired, model = dose_worlds.fitted(preset, users=800)
    report = ur.report(popular(model), candidates=tired.candidates(40, range(99)), for_user=3)
    assert cause in text(report, "why") and "fewer of them" not in text(report, "why")
    curves = text(report, "curves")
    assert curves.index(chart) < curves.index("no such effect is established")
    assert report.decision.kind == "trial" and "recent=" in report.decision.steps[0].command
    drawn = report.plot_past(preset).axes[0].lines[1].get_ydata()
    assert drawn[0] > 1.5 * drawn[-1]


def test_jargon_is_explained_where_it_is_used():
    html = ur.report(fitted(), for_user=3).html
    page, _, glossary = html.partition("<main>")[2].partition("<footer>")
    for word in ("backend", "dose", "slate", "jitter"):
        assert (word in page.lower()) == (f"<dt>{word.capitalize()}</dt>" in glossary)
    assert "<dt>Jitter</dt>" in glossary


@pytest.mark.parametrize(
    "names",
    [
        [f"Electronics > Computers > Accessories and parts > {x}" for x in ("Mice", "Mics", "Mi")],
        [f"Electronics > Computers > {x} > Parts > {y}" for x in "AB" for y in ("Fans", "Cables")],
        ["x" * 90, "x" * 91, "x" * 90 + "y", "a\nb", "a b"],
    ],
)
def test_long_names_stay_distinct_and_short(names):
    labels = short_labels(names)
    assert len(set(labels)) == len(names)
    assert all(len(line) <= 26 for label in labels for line in label.split("\n"))
