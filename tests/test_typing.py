"""A type checker sees the public names, though Python imports them only on first use."""

import ast
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import upliftrec as ur

STUB = Path(ur.__file__).with_suffix(".pyi")
MISTAKES = [
    "ur.UpliftRek",
    "ur.UpliftRec(window='wide')",
    "ur.load('model').recommend(strenght=1)",
    "ur.load('model').rerank('candidates.csv', exclude='liked')",
    "ur.load('model').rerank_one(1, [2], [0.5], max_shift=0.5)",
]


def test_the_stub_names_what_the_package_gives():
    body = ast.parse(STUB.read_text("utf-8")).body
    imports = [x for x in body if isinstance(x, ast.ImportFrom)]
    stubbed = {y.name: getattr(import_module(x.module), y.name) for x in imports for y in x.names}
    assert stubbed == {name: getattr(ur, name) for name in ur.__all__}
    assert ast.literal_eval(body[-1].value) == ur.__all__


def test_mypy_knows_every_name_and_catches_mistakes(tmp_path):
    pytest.importorskip("mypy")
    sound = ["import upliftrec as ur", "ur.load('model').recommend([1], 5, max_slots={'a': 1})"]
    lines = [*sound, *MISTAKES, *(f"reveal_type(ur.{name})" for name in ur.__all__)]
    (tmp_path / "use.py").write_text("\n".join(lines))
    # Reading other libraries' types would take a minute, and none of them is in question.
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    printed = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "use.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(STUB.parents[1])},
        capture_output=True,
        text=True,
    ).stdout
    assert [lines[int(x) - 1] for x in re.findall(r"use.py:(\d+): error", printed)] == MISTAKES
    revealed = re.findall(r'Revealed type is "(.*)"', printed)
    assert len(revealed) == len(ur.__all__)
    assert [x for x in revealed if not x.startswith(("def ", "Overload", "type["))] == []
