"""Run each page's `python` and `bash` blocks in order, in a folder with a small simulated log.

The folder starts with log.csv, items.csv and candidates.csv. A block that cannot run there, because
it installs, downloads, serves or takes long, is fenced as `console`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

from upliftrec.cli import main
from upliftrec.errors import MissingExtraError

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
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
    errors = capfd.readouterr().err
    if status and (missing := re.search(r"This needs .* extra", errors)):
        raise MissingExtraError(missing[0])
    assert status == 0, f"{code}\n{errors}"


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
    text = page.read_text("utf-8")
    try:
        for block in BLOCK.finditer(text):
            if block[1] == "bash":
                run_bash(block[2], capfd)
            else:  # Blank lines make a traceback point to the page's own line.
                code = "\n" * text.count("\n", 0, block.start(2)) + block[2]
                exec(compile(code, str(page), "exec"), vars(module))
    except MissingExtraError as error:
        pytest.skip(f"{page.name}: {error}")
