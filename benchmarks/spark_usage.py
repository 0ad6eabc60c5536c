"""What a Spark cluster on this machine uses: its processes from /proc, and its data from Spark."""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from threading import Event, Thread
from urllib.parse import urlsplit

# Each kind of process, by a word of its command line.
KINDS = {
    "Python workers": "pyspark.daemon",
    "Executor JVMs": "CoarseGrainedExecutorBackend",
    "Driver JVM": "SparkSubmit",
    "Python driver": "",
}


def descendants(pid: int):
    yield pid
    for listed in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in listed.read_text().split():
                yield from descendants(int(child))


def gigabytes_in(folder: Path) -> float:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # Spark deletes files meanwhile.
                total += Path(parent, name).stat().st_size
    return total / 1e9


class Usage:
    """Samples this process and all that it started, twice a second, inside a `with` block."""

    def __init__(self, context, scratch: Path) -> None:
        self._address = urlsplit(context.uiWebUrl).netloc
        self._path = f"/api/v1/applications/{context.applicationId}/executors"
        self._scratch, self._done, self._seconds = scratch, Event(), {}
        self._thread = Thread(target=self._watch)
        self.peak = Counter()
        """GB: all processes of each kind together, and Spark's `stored`, `shuffled` and `disk`."""

    def __enter__(self):
        self._sample()
        self._before = dict(self._seconds)
        self._thread.start()
        return self

    def __exit__(self, *_) -> None:
        self._done.set()
        self._thread.join()
        self._sample()
        self.cpu = Counter()
        """Seconds for each kind of process."""
        for (kind, pid), seconds in self._seconds.items():
            self.cpu[kind] += seconds - self._before.get((kind, pid), 0)

    def _watch(self) -> None:
        while not self._done.wait(0.5):
            self._sample()

    def _sample(self) -> None:
        now = Counter(disk=gigabytes_in(self._scratch))
        for pid in descendants(os.getpid()):
            with suppress(OSError):  # The process has ended.
                command, stat, status = (
                    Path(f"/proc/{pid}/{name}").read_text()
                    for name in ("cmdline", "stat", "status")
                )
                kind = next(kind for kind, word in KINDS.items() if word in command)
                if command and (resident := re.search(r"VmRSS:\s*(\d+)", status)):
                    ticks = sum(map(int, stat.rpartition(")")[2].split()[11:13]))
                    self._seconds[kind, pid] = ticks / os.sysconf("SC_CLK_TCK")
                    now[kind] += int(resident[1]) * 1024 / 1e9
        connection = HTTPConnection(self._address)
        connection.request("GET", self._path)
        with connection.getresponse() as response:
            for executor in json.load(response):
                if executor["id"] != "driver":
                    now["stored"] += (executor["memoryUsed"] + executor["diskUsed"]) / 1e9
                    now["shuffled"] += executor["totalShuffleWrite"] / 1e9
        connection.close()
        self.peak |= now
