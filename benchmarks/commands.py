"""Start-up, then each command and each backend on a small and a large log, all as processes.

`serve` has a benchmark of its own, and `data` and `reproduce` need public data sets.
"""

import argparse
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import apart, compile_kernels, median, run, world_folder

SMALL = {"churn": 0}
LARGE = {"users": 100_000, "items": 20_000, "categories": 20, "slates": 10, "churn": 0}
MEDIUM = LARGE | {"users": 10_000, "items": 5000}
FIT = "fit log.parquet --items items.parquet --out model"
# In order, as some read what others write. `simulate` gives candidates for 10,000 users at most.
COMMANDS = {
    "`simulate`": "simulate --config world.toml --format parquet --out again",
    "`fit --method mtef`": f"{FIT} --method mtef",
    "`recommend`, mtef": "recommend model --out lists.parquet",
    "`fit --method adrf`": f"{FIT} --method adrf",
    "`recommend`, adrf": "recommend model --out lists.parquet",
    "`fit`": FIT,
    "`recommend --policy mmr`": "recommend model --policy mmr --out lists.parquet",
    "`recommend`": "recommend model --out lists.parquet",
    "`rerank`": "rerank model candidates.parquet --out reranked.parquet",
    "`effects`": "effects model --out effects.csv",
    "`evaluate`": "evaluate lists.parquet random.parquet --log log.parquet --items items.parquet",
    "`report`": "report model --out report.html",
    "`experiment`": "experiment arms.parquet --arm arm",
    "`tune --trials 2`": "tune log.parquet --items items.parquet --trials 2 --out tuned.toml",
}
PLAIN = "popularity", "random", "als", "ease"
TRAINED = "mf", "fm", "lightgcn", "ips", "ips-explicit", "bc-loss", "idcf", "autodebias", "interd"
NEEDS = {
    "ips-explicit": "--random-log random.parquet",
    "idcf": "--user-features users.parquet",
    "autodebias": "--random-log random.parquet",
    "interd": "--random-log random.parquet",
}


def write_other_tables(folder):
    """Tables that only need the right shape: arms, user features and random impressions."""
    import polars as pl

    log, user = pl.read_parquet(folder / "log.parquet"), pl.col("user_id")
    log.with_columns(arm=user % 2).write_parquet(folder / "arms.parquet")
    log.select(user.unique()).with_columns(age=user % 7).write_parquet(folder / "users.parquet")
    some = log.select("user_id", "item_id", "click").sample(fraction=0.05, seed=0)
    some.with_columns(pl.col("item_id").shuffle(0)).write_parquet(folder / "random.parquet")


def prepare(scratch, name, settings):
    folder = scratch / name
    folder.mkdir(exist_ok=True)
    if not any(folder.iterdir()):
        for path in world_folder(**settings).iterdir():
            (folder / path.name).symlink_to(path)
        apart(write_other_tables, folder)
    return folder


def start(scratch):
    folder = prepare(scratch, "large", LARGE)
    (folder / "one.csv").write_text("user_id\n7\n")
    compile_kernels(scratch)
    run(FIT, folder)
    print("| Start-up | Seconds | CPU seconds | Peak GB |\n|---|---:|---:|---:|")
    for name, command in {
        "`--help`": "--help",
        "`recommend` for one user of 100,000": "recommend model --for-users one.csv",
    }.items():
        print(f"| {name} | {median([run(command, folder) for _ in range(5)]).cells} |", flush=True)
    for name in ("The very first `demo`", "The next `demo`"):
        cost = run("demo", scratch, NUMBA_CACHE_DIR=str(scratch / "kernels"))
        print(f"| {name} | {cost.cells} |", flush=True)


def table(title, commands, small, large, rows):
    print(f"| {title} | 320,000 rows, s | CPU s | Peak GB | {rows} rows, s | CPU s | Peak GB |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, command in commands.items():
        if not name.endswith("epochs"):  # PyTorch's backends have no kernels to compile.
            run(command, small)
        costs = [run(command, folder).cells for folder in (small, large)]
        print(f"| {name} | {' | '.join(costs)} |", flush=True)


def commands(scratch):
    folders = prepare(scratch, "small", SMALL), prepare(scratch, "large", LARGE)
    table("Command", COMMANDS, *folders, "10 million")


def backends(scratch):
    fits = {name: f"{FIT} --backend {name}" for name in PLAIN}
    for name in TRAINED if find_spec("torch") else ():
        brief = f"--set backend.epochs=2 {NEEDS.get(name, '')}"
        if name == "idcf":
            brief += " --set backend.vae_epochs=2"
        elif name == "interd":
            brief += " --set backend.biased.epochs=2 --set backend.debiased.epochs=2"
        fits[f"{name}, 2 epochs"] = f"{FIT} --backend {name} {brief}"
    folders = prepare(scratch, "small", SMALL), prepare(scratch, "medium", MEDIUM)
    table("`fit --backend`", fits, *folders, "1 million")


def main():
    parts = {part.__name__: part for part in (start, commands, backends)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part called {min(unknown)}")
    with TemporaryDirectory() as scratch:
        for name in chosen:
            parts[name](Path(scratch))
            print()


if __name__ == "__main__":
    main()
