"""What the benchmarks share: timing a command as a process, and simulated worlds kept on disk."""

import os
import subprocess
import sys
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import NamedTuple

import upliftrec

WORLDS = Path(gettempdir(), f"upliftrec-benchmarks-{os.getuid()}")
_MOST_PAIRS = 200_000_000  # Each user who gets candidates is scored against every item.


class Cost(NamedTuple):
    seconds: float
    cpu: float
    gigabytes: float
    output: str = ""

    def then(self, other):
        """The cost of running both, one after the other."""
        peak = max(self.gigabytes, other.gigabytes)
        return Cost(self.seconds + other.seconds, self.cpu + other.cpu, peak)

    @property
    def cells(self):
        return f"{self.seconds:.2f} | {self.cpu:.2f} | {self.gigabytes:.2f}"


def run_python(arguments, folder, **environment):
    """The cost of one Python process. Peak memory is read in Linux's units."""
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with TemporaryFile("w+") as output:
        options = {"cwd": folder, "env": os.environ | environment}
        with subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{text}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, text)


def run(command, folder, **environment):
    """The cost of `upliftrec COMMAND`."""
    return run_python(["-m", "upliftrec", *command.split()], folder, **environment)


def median(costs):
    """The run of median wall time."""
    return sorted(costs)[len(costs) // 2]


def apart(function, *arguments):
    """Call in a process of its own. A child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def world_folder(format="parquet", **settings):
    """The folder that `upliftrec simulate` writes, kept until the simulator changes."""
    sources = sorted(Path(upliftrec.__file__).with_name("simulation").glob("*.py"))
    key = b"".join(map(Path.read_bytes, sources)) + repr((format, settings)).encode()
    folder = WORLDS / f"{zlib.crc32(key):08x}"
    if not (folder / f"candidates.{format}").exists():  # The last file to be written.
        WORLDS.mkdir(mode=0o700, exist_ok=True)
        chosen = " ".join(f"--set {name}={value}" for name, value in settings.items())
        sample = min(10_000, _MOST_PAIRS // settings.get("items", 1))
        run(f"simulate --out {folder.name} --format {format} --sample {sample} {chosen}", WORLDS)
    return folder


def compile_kernels(folder):
    """Fill Numba's cache, so that no timing includes compiling."""
    run(f"fit log.parquet --items items.parquet --out {folder}/warm", world_folder(churn=0))
    run("recommend warm --out warm.parquet", folder)
