"""The time and size of `upliftrec report` as a process, on large and awkward models.

Usage: python benchmarks/report.py
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import upliftrec as ur

MODELS = {
    "100,000 users, 20 categories": ("dose", {"users": 100_000, "categories": 20, "slates": 5}),
    "The same, with mtef": ("mtef", {"users": 100_000, "categories": 20, "slates": 5}),
    "5,000 categories": ("dose", {"users": 1000, "categories": 5000}),
}


def main():
    print("| Model | Seconds | CPU seconds | MB |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        model, page = Path(folder, "model"), Path(folder, "report.html")
        command = [sys.executable, "-m", "upliftrec", "report", model, "--for-user", "0"]
        for name, (method, settings) in MODELS.items():
            world = ur.simulate(items=20_000, **settings)
            ur.UpliftRec(method).fit(ur.Log(world.log, world.items)).save(model)
            for _ in range(2):  # The first run may compile.
                start, used = time.perf_counter(), sum(os.times()[2:4])
                subprocess.run([*command, "--out", page], check=True, capture_output=True)
            seconds, used = time.perf_counter() - start, sum(os.times()[2:4]) - used
            print(f"| {name} | {seconds:.1f} | {used:.1f} | {page.stat().st_size / 1e6:.2f} |")


if __name__ == "__main__":
    main()
