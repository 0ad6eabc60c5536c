"""Every interface takes the keywords that `Columns` declares, and no others."""

from inspect import Parameter, signature

import pytest
from typer.main import get_command

import upliftrec as ur
from upliftrec.cli.app import build_app
from upliftrec.data.columns import OPTIONAL, STANDARD, WORDS, ColumnKeywords
from upliftrec.data.sources import Source

LOG = {"user_id": [1, 1, 2], "item_id": [7, 8, 9], "click": [1, 0, 1]}


def keywords(call):
    parameters = signature(call).parameters.values()
    assert all(x.kind != Parameter.VAR_KEYWORD for x in parameters)
    return {x.name: x.annotation for x in parameters if x.kind == Parameter.KEYWORD_ONLY}


def test_the_spellings_for_type_checkers_equal_the_declaration():
    assert list(ColumnKeywords.__annotations__) == list(WORDS)
    assert keywords(ur.Log) == {"clicks": Source | None} | ColumnKeywords.__annotations__


@pytest.mark.parametrize("call", [ur.split, ur.evaluate, ur.experiment])
def test_calls_list_each_keyword(call):
    assert ColumnKeywords.__annotations__.items() <= keywords(call).items()


@pytest.mark.parametrize(
    "call",
    [
        lambda **x: ur.split(LOG, **x),
        lambda **x: ur.evaluate(LOG, LOG, **x),
        lambda **x: ur.experiment(LOG, "arm", **x),
    ],
)
def test_a_misspelt_keyword_is_refused_with_the_right_ones(call):
    with pytest.raises(ur.InputError, match=r"no option 'usr'.*user, item"):
        call(usr="who")


@pytest.mark.parametrize("name", ["fit", "tune", "evaluate", "experiment"])
def test_commands_take_each_keyword_as_a_flag(name):
    flags = {flag for x in get_command(build_app()).commands[name].params for flag in x.opts}
    assert {"--" + word.replace("_", "-") for word in WORDS} <= flags


@pytest.mark.parametrize("word", OPTIONAL)
def test_an_optional_column_is_read_by_either_name_or_ignored(word):
    def read(name, **named):
        return getattr(ur.Log(LOG | {name: [1, 1, 1]}, **named).impressions, word)

    assert read(STANDARD[word]).tolist() == read("mine", **{word: "mine"}).tolist()
    assert read("mine") is None
    assert read(STANDARD[word], **{word: ""}) is None
