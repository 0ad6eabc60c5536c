"""`--doctest-modules` imports every source file. Skip those that need an absent extra."""

from importlib.util import find_spec
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent / "src" / "upliftrec"
NEEDS = {
    PACKAGE / "backends" / "trained" / "models": ("torch", "paper"),
    PACKAGE / "server": ("fastapi", "serve"),
    PACKAGE / "spark": ("pyspark", "spark"),
}
collect_ignore = ["tests/servers.py"]  # A helper with no examples, which needs httpx.


class Skipped(pytest.Directory):
    def collect(self):
        module, extra = NEEDS[self.path]
        pytest.skip(f"{self.name}/ needs {module}, which comes with the '{extra}' extra")


def pytest_collect_directory(path, parent):
    if path in NEEDS and find_spec(NEEDS[path][0]) is None:
        return Skipped.from_parent(parent, path=path)
    return None
