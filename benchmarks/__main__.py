"""Run the speed benchmarks, and print their tables under the hardware's name.

Usage: python benchmarks [NAME [ITS OPTIONS]]...
"""

import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

# Each script of this folder, with the options that it gets when all are run.
BENCHMARKS = {
    "whole_job": ["--tenfold"],
    "shapes": [],
    "commands": [],
    "rerank": [],
    "serving": [],
    "report": [],
    "simulator": [],
    "peers": [],
    "diversity": [],
    "paper_stages": [],
    "paper_scale": [],
    "spark_scale": [],
}


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "polars"))
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GB. Python {platform.python_version()}, {packages}."
    )


def main():
    chosen = {}
    for word in sys.argv[1:]:
        if word in BENCHMARKS and word not in chosen:
            chosen[word] = options = []
        elif chosen:
            options.append(word)
        else:
            sys.exit(f"{__doc__}Names: {', '.join(BENCHMARKS)}. With none, all are run.")
    if sys.platform != "linux":
        sys.exit("The benchmarks read memory as Linux reports it, so run them on Linux.")
    print(hardware())
    failed = []
    for name, options in (chosen or BENCHMARKS).items():
        print(f"\n## {name}\n", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        if subprocess.run([sys.executable, script, *options], check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
