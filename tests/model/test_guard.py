from pathlib import Path

import polars as pl
import pytest
from small_models import fitted, world
from trial_results import with_trial

import upliftrec as ur
from upliftrec.cli import main

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"
TIME, USER = pl.col("timestamp"), pl.col("user_id")


@pytest.fixture
def path(tmp_path):
    fitted().save(tmp_path / "model")
    return tmp_path / "model"


def refit(log=lambda x: x, items=lambda x: x, method="dose", **columns):
    return ur.UpliftRec(method).fit(ur.Log(log(world().log), items(world().items), **columns))


def test_the_profile_counts_the_log():
    log = {"user_id": [1, 1, 2, 2], "item_id": [7, 8, 7, 7], "click": [1, 0, 0, 0]}
    items = {"item_id": [7, 8], "category": ["a", "a|b"]}
    found = ur.UpliftRec().fit(ur.Log(log | {"timestamp": [5, 9, 2, 3]}, items)).state.shared.log
    assert (found.rows, found.users, found.outcome, found.period) == (4, 2, 0.25, (2, 9))
    assert found.share.tolist() == [7 / 8, 1 / 8] and found.columns == ("time",)


@pytest.mark.parametrize(
    ("fault", "sign"),
    [
        ({"log": lambda x: x.head(200)}, "200 rows, against"),
        ({"log": lambda x: x.head(200), "method": "mtef"}, "users, against 300"),
        ({"log": lambda x: x.filter(TIME.quantile(0.8) > TIME)}, "days earlier"),
        ({"log": lambda x: x.with_columns(pl.col("click") * (USER % 3 == 0))}, "clicks come to"),
        ({"log": lambda x: x.drop("position")}, "no position column"),
        ({"log": lambda x: x.with_columns(user_id=pl.format("u{}", USER))}, "0% of the earlier"),
        ({"log": lambda x: x.with_columns(pl.col("click").shuffle(0))}, "wrong rows"),
        ({"items": lambda x: None}, "no categories"),
        ({"items": lambda x: x.with_columns(category=pl.lit("c1"))}, "'c1' went from"),
        ({"items": lambda x: x.head(80)}, "'(none)' went from 0%"),
        ({"reward": "click"}, "from rewards, and not clicks"),
    ],
)
def test_a_broken_export_is_refused(path, fault, sign):
    before = path.read_bytes()
    with pytest.raises(ur.GuardError) as refusal:
        refit(**fault).save(path, guard=True)
    assert any(sign in problem for problem in refusal.value.problems), refusal.value
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "night",
    [
        lambda x: x.filter(TIME.quantile(0.3) < TIME),
        lambda x: pl.concat([x, world().serve(fitted().recommend())], how="diagonal_relaxed"),
        lambda x: x.with_columns(TIME + 400 * 86_400, USER + 1000),
    ],
    ids=["a shorter window", "one more day", "other days and other users"],
)
def test_an_ordinary_night_passes(path, night):
    model = refit(night)
    model.save(path, guard=True)
    assert ur.load(path).state.shared.log.period == model.state.shared.log.period


def test_a_trials_choice_is_not_forgotten(path, capsys):
    def fit(*options):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, ["fit", log, "--items", items, "--out", path, *options])])
        return stop.value.code, capsys.readouterr().err

    log, items = path.with_name("log.csv"), path.with_name("items.csv")
    world().log.write_csv(log)
    world().items.write_csv(items)
    with_trial("gain").save(path)
    status, said = fit("--guard")
    assert status == 3 and "--keep-trial" in said
    assert fit("--guard", "--keep-trial", path)[0] == 0 and ur.load(path).trial.kept
    status, said = fit()
    assert status == 0 and "forgets it" in said and ur.load(path).trial is None


def test_a_model_of_format_1_is_compared_by_its_size(path):
    path.write_bytes(next(FORMAT_1.glob("dose*.model")).read_bytes())
    with pytest.raises(ur.GuardError, match="pairs of user and item"):
        refit(lambda x: x.head(200)).save(path, guard=True)


def test_the_command_exits_3_and_spares_the_model(tmp_path, monkeypatch, capsys):
    def fit(log):
        with pytest.raises(SystemExit) as stop:
            main(["fit", log, "--items", "items.csv", "--out", "model", "--guard"])
        return stop.value.code

    monkeypatch.chdir(tmp_path)
    world().items.write_csv("items.csv")
    world().log.write_csv("log.csv")
    world().log.head(200).write_csv("cut.csv")
    assert fit("log.csv") == 0
    assert fit("cut.csv") == 3 and "leave out --guard once" in capsys.readouterr().err
    assert len(ur.load("model").users) == 300
    Path("model").write_text("something else")
    assert fit("log.csv") == 2 and "nothing to compare with" in capsys.readouterr().err
