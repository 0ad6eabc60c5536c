"""The manual builds as a site with no warning, so with no broken link and no unlisted page."""

import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest

import upliftrec as ur
from upliftrec.cli.app import COMMANDS
from upliftrec.ranking.options import OPTIONS


def test_the_site_builds_with_its_generated_reference(tmp_path):
    for module in ("sphinx", "myst_parser", "furo", "pyspark"):
        pytest.importorskip(module, reason="The site needs the group 'docs' and the extra 'spark'")
    build = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "--conf-dir", "docs"]
    subprocess.run([*build, ".", tmp_path], cwd=Path(__file__).parents[1], check=True)

    index, api, commands = (
        (tmp_path / f"{page}.html").read_text("utf-8")
        for page in ("index", "docs/api", "docs/commands")
    )
    assert 'href="docs/tutorial.html"' in index
    assert [name for name in ur.__all__ if f'id="upliftrec.{name}"' not in api] == []
    assert [name for name in OPTIONS if f"<strong>{name}</strong>" not in api] == []
    text = unescape(re.sub(r"<.*?>", "", commands))
    assert [name for name in COMMANDS if f"Usage: upliftrec {name} " not in text] == []
