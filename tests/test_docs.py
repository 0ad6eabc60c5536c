"""Run each page's `python` and `bash` blocks in order, in a folder with a small simulated log.

The folder starts with log.csv, items.csv and candidates.csv. A block that cannot run there, because
it installs, downloads, serves or takes long, is fenced as `console`.

A `text` block straight after one is what it prints, to within rounding. With UPLIFTREC_REWRITE_DOCS
set, any that is stale is rewritten.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pytest

from upliftrec.cli import main
from upliftrec.errors import MissingExtraError

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(
    r"^```(python|bash)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL
)
NUMBER = re.compile(r"((?<![\w.])[-+]?\d+(?:,\d{3}\b)*(?:\.\d+)?)")
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


def command(arguments):
    """The exit status of `upliftrec`, run in this process to spare the imports."""
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    return stop.value.code


def run_bash(code, capfd):
    lines = [x for x in code.replace("\\\n", " ").splitlines() if x.strip()]
    if all(re.fullmatch(r"upliftrec [^|<>&;$*`]*", line) for line in lines):
        statuses = (command(shlex.split(line, comments=True)[1:]) for line in lines)
        status = next(filter(None, statuses), 0)
    else:
        status = subprocess.run(["bash", "-euo", "pipefail", "-c", code]).returncode
    printed, errors = capfd.readouterr()
    if status and (missing := re.search(r"This needs .* extra", errors)):
        raise MissingExtraError(missing[0])
    assert status == 0, f"{code}\n{errors}"
    return printed + errors


def agree(shown, printed):
    """The words are the same, and each fraction is within 1%, or one in its last digit."""
    ours, theirs = (NUMBER.split(re.sub(r"[\s\u2500-\u257f]+", " ", x)) for x in (shown, printed))
    if [x.strip() for x in ours[::2]] != [x.strip() for x in theirs[::2]]:
        return False
    for a, b in zip(ours[1::2], theirs[1::2], strict=True):
        digits = len(a.partition(".")[2])
        if a != b and not (digits and float(b) == pytest.approx(float(a), 0.01, 1.01 / 10**digits)):
            return False
    return True


def wrapped(printed):
    lines = (textwrap.fill(x, 88, break_on_hyphens=False) for x in printed.splitlines())
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("c0 gains  +2.1%\nfor 1,000", True),
        ("c0 gains +2.2% for 1,000", False),
        ("c0 gains -2.0% for 1,000", False),
        ("c1 gains +2.0% for 1,000", False),
        ("c0 loses +2.0% for 1,000", False),
        ("c0 gains +2.0% for 1,001", False),
        ("c0 gains +2.0% for", False),
    ],
)
def test_only_rounding_may_differ_from_what_a_page_shows(printed, same):
    assert agree("c0 gains +2.0% for 1,000", printed) == same


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    sizes = ["--set", "users=200", "--set", "items=200", "--candidates", "40"]
    assert command(["simulate", "--out", str(folder), *sizes]) == 0
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, files, tmp_path, monkeypatch, capfd):
    for name in ("log.csv", "items.csv", "candidates.csv"):
        shutil.copy(files / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    module = ModuleType("examples")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    text, stale = page.read_text("utf-8"), []
    capfd.readouterr()
    try:
        for block in BLOCK.finditer(text):
            if block[1] == "bash":
                printed = run_bash(block[2], capfd)
            else:  # Blank lines make a traceback point to the page's own line.
                code = "\n" * text.count("\n", 0, block.start(2)) + block[2]
                exec(compile(code, str(page), "exec"), vars(module))
                printed = capfd.readouterr().out
            if block[3] is not None and not agree(block[3], printed):
                stale.append((block, wrapped(printed)))
    except MissingExtraError as error:
        pytest.skip(f"{page.name}: {error}")
    if os.environ.get("UPLIFTREC_REWRITE_DOCS"):
        for block, printed in reversed(stale):
            text = text[: block.start(3)] + printed + text[block.end(3) :]
            page.write_text(text, "utf-8")
    else:
        assert [block[3] for block, _ in stale] == [printed for _, printed in stale], (
            "The page's output is stale. Run this with UPLIFTREC_REWRITE_DOCS=1, then reread it."
        )
