"""A message names an option as its reader would write it."""

import ast
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.main import get_command

import upliftrec as ur
from upliftrec.cli import main
from upliftrec.cli.app import build_app
from upliftrec.spelling import as_flags, as_keys, respelled, spelled

PACKAGE = Path(ur.__file__).parent
MAY_HOLD_FLAGS = ("cli", "spelling.py")
MODULES = {
    path.relative_to(PACKAGE): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")
}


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


def flags_in(tree):
    """The flags in a module's text, but for docstrings and whole commands in backticks."""
    docs = {id(x.value) for x in ast.walk(tree) if isinstance(x, ast.Expr)}
    texts = [
        ast.unparse(x)
        for x in ast.walk(tree)
        if isinstance(x, ast.Constant | ast.JoinedStr) and id(x) not in docs
    ]
    plain = re.sub("`upliftrec [^`]*`", "", " ".join(texts))
    return set(re.findall(r"(?<![\w|-])--[a-z{][\w-]*", plain))


def test_the_library_holds_no_flags():
    sample = 'f(f"Give --seed or --{word}, as `upliftrec fit --out` says.")\n"Not --this."'
    assert flags_in(ast.parse(sample)) == {"--seed", "--{word"}
    found = {
        str(path): flags
        for path, tree in MODULES.items()
        if path.parts[0] not in MAY_HOLD_FLAGS and (flags := flags_in(tree))
    }
    assert found == {}, "Name options with spelling.spelled."


def spelling_calls(node, in_function=False):
    """Each call of `spelled`, and whether it waits for a function to be called."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "spelled":
        yield node, in_function
    in_function = in_function or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    for child in ast.iter_child_nodes(node):
        yield from spelling_calls(child, in_function)


def test_messages_name_real_flags_and_are_not_spelled_on_import():
    calls = [call for tree in MODULES.values() for call in spelling_calls(tree)]
    assert [ast.unparse(call) for call, in_function in calls if not in_function] == []
    with as_flags():
        named = {spelled(x.args[0].value) for x, _ in calls if isinstance(x.args[0], ast.Constant)}
    commands = get_command(build_app()).commands.values()
    assert "--threshold" in named
    assert named <= {flag for command in commands for x in command.params for flag in x.opts}
