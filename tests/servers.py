"""Start `upliftrec serve` as a process on a free loopback port."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from tempfile import TemporaryFile

import httpx

COMMAND = [sys.executable, "-m", "upliftrec", "serve"]


def environment(token=None):
    variables = {key: value for key, value in os.environ.items() if key != "UPLIFTREC_TOKEN"}
    return variables if token is None else variables | {"UPLIFTREC_TOKEN": token}


def eventually(holds, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := holds()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


@contextmanager
def server(*arguments, token=None):
    """A client of the server. Its `log()` gives what the server has printed."""
    with TemporaryFile("a+") as output:
        command = [*COMMAND, *map(str, arguments), "--port", "0", "--poll", "0.05"]
        process = subprocess.Popen(command, stderr=output, env=environment(token))

        def log():
            output.seek(0)
            return output.read()

        def address():
            assert process.poll() is None, log()
            return re.search(r"http://127\.0\.0\.1:\d+(?=\n)", log())

        try:
            with httpx.Client(
                base_url=eventually(address)[0], timeout=60, trust_env=False
            ) as client:
                client.log = log
                yield client
        finally:
            process.terminate()
            process.wait()
