"""Numba and Uvicorn may change anything that they do not document, in any release."""

import ast
import re
from pathlib import Path

import pytest

import upliftrec

# Add a name only if the library's own documentation describes it.
DOCUMENTED = re.compile(
    r"numba(\.(njit|carray|types(\.\w+)?|extending(\.[a-z]\w*)?))?|uvicorn(\.(Config|Server))?"
)
UNDOCUMENTED_WORDS = {"_nrt", "_cache", "no_cpython_wrapper", "no_cfunc_wrapper", "meminfo"}


def private_names(source):
    names = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                names |= {alias.name for alias in node.names}
            case ast.ImportFrom():
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
            case ast.Attribute():
                names |= {ast.unparse(node).partition("(")[0], node.attr}
            case ast.keyword(arg=str(name)) | ast.Constant(value=str(name)):
                names |= {name} & UNDOCUMENTED_WORDS
    theirs = {name for name in names if name.startswith(("numba", "uvicorn"))}
    # Numba hands each intrinsic its compiler as `context`, and promises none of its methods.
    compiler = {name for name in names if name.startswith(("context.", "typingctx."))}
    inner = names & UNDOCUMENTED_WORDS | compiler if theirs else set()
    return inner | {name for name in theirs if not DOCUMENTED.fullmatch(name)}


def test_the_package_uses_only_documented_names():
    files = Path(upliftrec.__file__).parent.rglob("*.py")
    found = {file: private_names(file.read_text(encoding="utf-8")) for file in files}
    assert found and not {file: names for file, names in found.items() if names}


@pytest.mark.parametrize(
    "source",
    [
        "from numba.core.caching import FunctionCache",
        "import numba; numba.core.runtime.rtsys",
        "import numba; numba.njit(_nrt=False)",
        "import numba; options = {'no_cfunc_wrapper': True}",
        "import numba; numba.njit(f)._cache = None",
        "from numba.core import cgutils",
        "import numba; array.meminfo = None",
        "import numba; context.nrt.incref(builder, kind, value)",
        "from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol",
    ],
)
def test_private_names_are_noticed(source):
    assert private_names(source)
