import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from small_models import METHODS, candidates, fitted, world
from trial_results import with_trial

import upliftrec as ur
from upliftrec.cli import main
from upliftrec.spelling import as_flags


def run(*words, status=0):
    with pytest.raises(SystemExit) as stop:
        main([str(word) for word in words])
    assert stop.value.code == status


def test_nothing_is_about_one_user_unless_asked():
    log = world().log.with_columns(user_id=pl.format("person{}", "user_id"))
    model = ur.UpliftRec().fit(ur.Log(log, world().items))
    assert "person" not in ur.report(model, log=log).html.replace("personal", "")
    assert "person7<" in ur.report(model, for_user="person7").html


def test_every_plot_is_a_figure_of_the_models_numbers():
    report = ur.report(with_trial("gain"), for_user=3)
    for name in (name for name in dir(report) if name.startswith("plot_") and name != "plot_past"):
        figure = getattr(report, name)(*(["c1"] if name.endswith("curve") else []))
        assert isinstance(figure, Figure) and figure.axes[0].has_data()
    drawn = report.plot_curve("c1").axes[0].lines[0].get_ydata()
    assert np.allclose(drawn, fitted().effects().filter(category="c1")["ctr"])
    with pytest.raises(ur.InputError, match="no category"):
        report.plot_curve("c99")
    with pytest.raises(ur.InputError, match="for_user"):
        ur.report(fitted()).plot_user()
    with pytest.raises(ur.InputError, match="no trial"):
        ur.report(fitted()).plot_trial()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("given", [False, True])
def test_explain_holds_the_history_and_the_lists_that_are_served(method, given):
    model, own = fitted(method), candidates().filter(user_id=3)
    table = model.explain(3, candidates=candidates() if given else None)
    for side, strength in (("before", 0), ("after", 1)):
        served = (
            model.rerank(own, strength=strength) if given else model.recommend(3, strength=strength)
        )
        assert {x for items in table[f"items_{side}"] for x in items} == set(served["item_id"])
        assert table[f"share_{side}"].sum() == pytest.approx(1)
    history = world().log.filter(user_id=3)
    assert table["seen"].sum() == pytest.approx(history["item_id"].n_unique())
    assert table["clicked"].sum() == pytest.approx(history.filter(click=1)["item_id"].n_unique())


def test_explain_serves_new_users_and_items():
    given = pl.DataFrame(
        {"user_id": "new", "item_id": [1, 2, 9999], "score": [1, 2, 3], "category": "fresh"}
    )
    table = fitted().explain("new", candidates=given).filter(category="(new since the fit)")
    assert table["items_after"].to_list() == [[9999]] and table["ctr_after"][0] is None
    assert "is not in the log" in ur.report(fitted(), candidates=given, for_user="new").html
    with pytest.raises(ur.InputError, match="no row for user 5"):
        fitted().explain(5, candidates=given)


def test_a_newer_log_checks_the_predictions():
    later = world().later(5).serve(fitted().recommend())
    for log, status in ((later, "passed"), (later.with_columns(click=1), "caution")):
        before, _ = ur.report(fitted(), log=log).html.split("Rows newer than the fit:")
        assert before.rpartition('class="status ')[2].startswith(status)


def test_the_papers_methods_need_a_log_for_a_verdict():
    model = fitted("adrf")
    assert model.verdict().kind == "not identifiable" and model.notes[-1] == str(model.verdict())
    gain = ur.report(model, log=ur.Log(world().log, world().items)).verdict.gain
    truth = (
        world().clicks(model.recommend()).sum() / world().clicks(model.recommend(strength=0)).sum()
    )
    assert abs(gain.value - (truth - 1)) < 0.03


def test_each_fit_is_drawn_and_explained():
    report = ur.report(fitted())
    labels = [x.get_text() for x in report.plot_gain().axes[0].get_yticklabels()]
    assert labels[0] == "Predicted" and len(labels) > 1
    assert ("The fit by users" in report.html) == ("By users' past" in labels)
    assert ("The fit within each" in report.html) == ("Within each user" in labels)


@pytest.mark.parametrize("preset", ["blind", "clicked_only", "sensed_mood"])
def test_nothing_is_said_of_clicks_in_a_log_of_rewards(preset):
    shop = ur.simulate(preset, users=400, items=150, categories=5, dose="fatigue", reward=True)
    model = ur.UpliftRec().fit(ur.Log(shop.log, shop.items, reward="reward"))
    report = ur.report(model, candidates=shop.candidates(40, range(50)), for_user=3, log=shop.log)
    assert "reward" in report.html and "click" not in report.html.lower()


def test_clipped_propensities_are_counted():
    log = ur.Log(world().log, world().items)
    assert (
        "100.0% of propensities"
        in ur.report(ur.UpliftRec("mtef", propensity_floor=1).fit(log)).html
    )
    assert " 0.0% of propensities" in ur.report(
        ur.UpliftRec("mtef", propensity_floor=1e-4).fit(log)
    ).html.replace(">", " ")


@pytest.mark.parametrize("method", ["dose", "mtef"])
def test_a_tiny_log_without_slates_or_categories(method):
    log = {"user_id": [1, 1, 1, 2, 2], "item_id": [1, 2, 3, 1, 2], "click": [1, 0, 1, 0, 1]}
    report = ur.report(ur.UpliftRec(method).fit(log), log=log, for_user=1)
    assert report.verdict.kind == "not identifiable" and "nan" not in report.html.split()


def test_the_command_writes_the_page_and_spares_its_inputs(tmp_path, capsys):
    model, page = tmp_path / "model", tmp_path / "report.html"
    fitted().save(model)
    run("report", model, "--for-user", 3, "--out", page)
    with as_flags():
        expected = ur.report(model, for_user=3)
    assert page.read_text("utf-8") == expected.html
    assert str(expected.decision) in capsys.readouterr().err
    run("report", model, "--out", model, status=2)
    run("report", model, "--log", tmp_path / "absent.csv", "--out", page, status=2)
    assert "User <b><bdi>3<" in page.read_text("utf-8")


def test_the_demo(tmp_path, capsys):
    (tmp_path / "model").write_text("mine")
    run("demo", "--out", tmp_path, status=2)
    assert (tmp_path / "model").read_text() == "mine"
    run("demo", "--out", tmp_path / "demo")
    printed, said = capsys.readouterr()
    ranker, reranked, als, mtef, adrf, dose, oracle = (
        float(word) for word in printed.split() if word[0].isdigit() and "." in word
    )
    assert "simulated" in printed
    assert max(als, mtef, adrf) < dose < oracle and ranker < reranked < oracle
    assert said.index("Run a trial on") < said.index("Serve it") < said.index("Next: serve")
    model, folder = ur.load(tmp_path / "demo/model"), tmp_path / "demo"
    assert model.trial.gain.low < reranked / ranker - 1 < model.trial.gain.high
    for name, kind in (("report-before-trial.html", "trial"), ("report.html", "serve")):
        page = (folder / name).read_text("utf-8")
        assert "simulated" in page and f'class="verdict {kind}"' in page
    assert pl.read_csv(folder / "lists.csv")["user_id"].n_unique() == len(model.users)
