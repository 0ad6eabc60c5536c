"""Load `upliftrec serve` on loopback with wrk: against an empty endpoint, and across ten swaps."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rerank import recent_rows

import upliftrec as ur

USERS, ITEMS, CANDIDATES = 5_000, 2_000, 200
CONNECTIONS, SECONDS, ROUNDS = 8, 2, 3
SWAPS, SWAP_SECONDS = 10, 60

# The same server with the same settings, and none of our work.
EMPTY = """
import logging
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from upliftrec.server.run import run_app

class Body(BaseModel):
    user_id: int
    item_ids: list[int]
    scores: list[float]

app = FastAPI()

@app.post("/empty")
async def empty(request: Request):
    await request.body()
    return Response()

@app.post("/parsed")
async def parsed(body: Body):
    return Response()

logging.basicConfig(level=logging.INFO)
run_app(app, "127.0.0.1", 0, "nothing")
"""
SCRIPT = """
wrk.method, wrk.headers["Content-Type"], wrk.body = "POST", "application/json", [==[%s]==]
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


class Load(NamedTuple):
    per_second: float
    p50: float
    p99: float
    requests: int
    failed: int


@contextmanager
def server(*arguments: object) -> Iterator[int]:
    """Start Python with these arguments, and give the port that it announces."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                if found := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                    yield int(found[1])
                    return
                print(line, end="", file=sys.stderr)
            sys.exit("The server did not start.")
        finally:
            process.terminate()


def start_load(port: int, path: str, script: Path, seconds: int) -> subprocess.Popen:
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", script]
    return subprocess.Popen([*command, f"http://127.0.0.1:{port}{path}"], stdout=subprocess.PIPE)


def result(load: subprocess.Popen) -> Load:
    requests, micros, p50, p99, failed = map(int, load.communicate()[0].splitlines()[-1].split())
    return Load(requests / micros * 1e6, p50 / 1e3, p99 / 1e3, requests, failed)


def count_swaps(port: int) -> int:
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    connection.request("GET", "/metrics")
    text = connection.getresponse().read().decode()
    return int(re.search(r'upliftrec_reloads_total\{outcome="swapped"\} (\d+)', text)[1])


def main() -> None:
    world = ur.simulate(users=USERS, items=ITEMS, dose="fatigue", churn=0)
    models = [ur.UpliftRec(seed=seed).fit(ur.Log(world.log, world.items)) for seed in (0, 1)]
    rows = world.candidates(CANDIDATES).filter(user_id=7)
    body = {"user_id": 7, "item_ids": rows["item_id"].to_list(), "scores": rows["score"].to_list()}
    with TemporaryDirectory() as folder:
        model, script = Path(folder, "model"), Path(folder, "post.lua")
        models[0].save(model)
        script.write_text(SCRIPT % json.dumps(body))
        (with_recent := Path(folder, "recent.lua")).write_text(
            SCRIPT % json.dumps(body | {"recent": recent_rows(world)})
        )
        with (
            server("-m", "upliftrec", "serve", model, "--port", 0) as ours,
            server("-c", EMPTY) as empty,
        ):
            targets = {
                "Empty endpoint": (empty, "/empty", script),
                "Empty endpoint that parses the body": (empty, "/parsed", script),
                "`POST /rerank`": (ours, "/rerank", script),
                "`POST /rerank` with 20 recent rows": (ours, "/rerank", with_recent),
            }
            # Each round loads every target, so that a slow moment costs them all alike.
            loads: dict[str, list[Load]] = {name: [] for name in targets}
            for _ in range(ROUNDS):
                for name, target in targets.items():
                    loads[name].append(result(start_load(*target, SECONDS)))

            load = start_load(ours, "/rerank", script, SWAP_SECONDS)
            for swap in range(SWAPS):
                time.sleep(SWAP_SECONDS / (SWAPS + 2))
                models[(swap + 1) % 2].save(model)
            swapping = result(load)
            loads[f"`POST /rerank`, {SWAP_SECONDS} s with {count_swaps(ours)} swaps"] = [swapping]

    base = statistics.median(x.per_second for x in loads["Empty endpoint"])
    print(f"| {CANDIDATES} candidates, {CONNECTIONS} connections | Requests/s | Of empty ", end="")
    print("| p50 ms | p99 ms | Failed |\n|---|---:|---:|---:|---:|---:|")
    for name, runs in loads.items():
        rates, p50s, p99s, requests, failed = zip(*runs, strict=True)
        rate, p50, p99 = map(statistics.median, (rates, p50s, p99s))
        print(
            f"| {name} | {rate:,.0f} | {rate / base:.0%} | {p50:.2f} | {p99:.2f} "
            f"| {sum(failed)} of {sum(requests):,} |"
        )


if __name__ == "__main__":
    main()
