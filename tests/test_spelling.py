"""A message names an option as its reader would write it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import upliftrec as ur
from upliftrec.cli import main
from upliftrec.spelling import as_flags, as_keys, respelled, spelled


def command_error(capsys, *arguments):
    with pytest.raises(SystemExit, match="2"):
        main(list(arguments))
    return capsys.readouterr().err


def test_one_error_has_two_spellings_and_keeps_the_users_own_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    file, column = "a --seed `seed=`.csv", "--reward `reward=`"
    Path(file).write_text(f"user_id,item_id,{column}\n1,7,5\n")
    start = f"{file}, column '{column}': 1 row has a value other than 0 or 1, first in row 2 (5)."
    remedy = "Say which values are clicks with {}, or name it with {}."

    printed = command_error(capsys, "fit", file, f"--click={column}", "--out", "model")
    assert printed == f"Error: {start} {remedy.format('--threshold', '--reward')}\n"
    with pytest.raises(ur.InputError) as raised:
        ur.Log(file, click=column)
    assert str(raised.value) == f"{start} {remedy.format('`threshold=`', '`reward=`')}"


@pytest.mark.parametrize(
    ("option", "python", "flag", "key"),
    [
        (("max_shift",), "`max_shift=`", "--max-shift", '"max_shift"'),
        (("exclude", "seen"), '`exclude="seen"`', "--exclude seen", '"exclude": "seen"'),
        (("strength", 0), "`strength=0`", "--strength 0", '"strength": 0'),
        (("jitter", 0.5), "`jitter=0.5`", "--jitter 0.5", '"jitter": 0.5'),
        (("n",), "`n=`", "-n", '"n"'),
        (("time", ""), '`time=""`', "--time ''", "--time ''"),
    ],
)
def test_spellings(option, python, flag, key):
    assert spelled(*option) == respelled(python) == python
    with as_flags():
        assert spelled(*option) == respelled(python) == flag
        with as_keys({"max_shift", "exclude", "strength", "jitter", "n"}):
            assert spelled(*option) == respelled(python) == key


def test_a_commands_threads_name_flags_too():
    with as_flags(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(spelled, "time").result() == "--time"


@pytest.mark.parametrize("name", ["`n=`", "it's `n=`", 'it\'s "`n=`" \\'])
def test_saved_text_keeps_quoted_values(name):
    note = f"The log's users' clicks fall in {name!r}. Use {{}}, as the ranker's owner."
    with as_flags():
        assert respelled(note.format("`jitter=`")) == note.format("--jitter")
