"""Builds the manual as a site: `sphinx-build --fail-on-warning --conf-dir docs . site`.

The source is the whole repository, so that a link works here exactly as it does on a git host.
"""

import re
import shutil
import textwrap
from contextlib import redirect_stdout, suppress
from io import StringIO

import upliftrec
from upliftrec.cli.app import COMMANDS, build_app

project, release = "UpliftRec", upliftrec.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc, include_patterns = "README", ["README.md", "CHANGELOG.md", "docs/*.md"]

myst_heading_anchors = 4
default_role = "code"
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"  # A table may be of many types, so the docstrings say more.
napoleon_custom_sections = [("List options", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme, html_title = "furo", project
html_show_copyright = html_copy_source = False


def navigation(readme):
    """A section for each row of the README's last table. A page that it lacks fails the build."""
    rows = re.findall(r"^\| (.+?) \| (\[.+) \|$", readme.partition("\n## Docs\n")[2], re.MULTILINE)
    for caption, links in rows:
        pages = (f"{x} <{path}>" for x, path in re.findall(r"\[(.+?)\]\((\S+)\.md\)", links))
        yield "\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"])


def commands():
    for name in COMMANDS:
        with redirect_stdout(StringIO()) as printed, suppress(SystemExit):
            build_app()([name, "--help"], prog_name="upliftrec", terminal_width=88)
        yield f"### {name}\n\n{textwrap.indent(printed.getvalue(), '    ')}"


def add_generated_parts(app, page, source):
    if page == root_doc:
        source[0] = "\n\n".join([source[0], *navigation(source[0])])
    elif page == "docs/commands":
        source[0] = "\n\n".join([source[0], *commands()])


def keep_colons(app, kind, name, thing, options, lines):
    """Napoleon reads what precedes a colon in an attribute's first line as its type."""
    if kind in ("attribute", "property"):
        lines[:0] = ["..", ""]


def add_index(app, error):
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", add_generated_parts)
    app.connect("autodoc-process-docstring", keep_colons, priority=0)
    app.connect("build-finished", add_index)
