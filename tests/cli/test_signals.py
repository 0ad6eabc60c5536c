"""A command that is stopped leaves no draft and no traceback."""

import signal
import subprocess
import sys

import pytest

from upliftrec.data.files import atomic

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")

WRITER = """
import sys, time
from upliftrec.data.files import atomic
with atomic(sys.argv[1]) as draft:
    draft.write_text("half")
    print(flush=True)
    time.sleep(60)
"""
# Ctrl-C comes as a module starts to load. Some libraries turn it into an error of their own.
COMMAND = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
module, disguised = sys.argv[1:]
class Interrupt:
    def find_spec(self, name, *_):
        try:
            if name == module:
                signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if disguised:
                raise ImportError(name) from None
            raise
sys.meta_path.insert(0, Interrupt())
sys.argv[1:] = ["effects", "model"]
from upliftrec.cli import main
main()
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_while_writing_leaves_the_earlier_file_alone(tmp_path, name):
    (out := tmp_path / "lists.csv").write_text("earlier")
    number = getattr(signal, name)
    command = [
        sys.executable,
        "-c",
        f"import signal; signal.signal({number}, signal.SIG_DFL){WRITER}",
    ]
    with subprocess.Popen([*command, out], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(list(tmp_path.iterdir())) == 2
        process.send_signal(number)
    assert process.returncode == -number
    assert list(tmp_path.iterdir()) == [out] and out.read_text() == "earlier"


def test_a_programs_own_handler_stays(tmp_path):
    before = signal.signal(signal.SIGTERM, print)
    try:
        with atomic(tmp_path / "out"):
            assert signal.getsignal(signal.SIGTERM) is print
    finally:
        signal.signal(signal.SIGTERM, before)
    with atomic(tmp_path / "out"):
        pass
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize(
    ("module", "disguised"), [("typer", ""), ("upliftrec.cli.effects", ""), ("numpy", "yes")]
)
def test_ctrl_c_during_the_imports_is_quiet(module, disguised):
    result = subprocess.run([sys.executable, "-c", COMMAND, module, disguised], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")
