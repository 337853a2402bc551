"""The history's speed: adding JUnit against a bare iterparse, its memory, and `show` in a small and a large history."""

import argparse
import functools
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import medians, show_ratio

from proctor._history import database
from proctor._history.results import FAILED, PASSED, Result, RunInfo
from proctor._history.runs import Context, insert_run
from proctor._history.writer import Writer, save_outcomes

PROCTOR = [sys.executable, "-m", "proctor", "history"]
ITERPARSE = """
import sys
from xml.etree.ElementTree import iterparse
for _, element in iterparse(sys.argv[1]):
    element.clear()
"""
# A process's peak counts its parent's memory at the fork, so a small process in between starts it.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_junit(path: Path, cases: int) -> None:
    """Every test is a different one, and one in fifty fails."""
    with path.open("w") as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n<testsuites><testsuite name="pytest">\n')
        for n in range(cases):
            failure = "" if n % 50 else f'<failure message="assert {n} == 0">E   assert {n} == 0</failure>'
            name = f'classname="tests.unit.test_module_{n // 100}" name="test_case[{n % 100}]"'
            file.write(f'<testcase {name} time="0.001">{failure}</testcase>\n')
        file.write("</testsuite></testsuites>\n")


def project(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / ".git").mkdir(parents=True)
    return folder


def call(argv: list[str], folder: Path) -> None:
    subprocess.run(argv, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def adding(scratch: Path, cases: int, rounds: int) -> None:
    junit = scratch / "junit.xml"
    write_junit(junit, cases)
    used, attempts = project(scratch / "used"), iter(range(1, 1000))
    times = medians(
        {
            "iterparse": lambda: call([sys.executable, "-c", ITERPARSE, str(junit)], scratch),
            "new tests": lambda: call([*PROCTOR, "add", str(junit)], project(scratch / "new")),
            "known tests": lambda: call([*PROCTOR, "add", str(junit), f"--attempt={next(attempts)}"], used),
        },
        rounds,
    )
    for ours in ("new tests", "known tests"):
        show_ratio(f"add {cases:,} cases", times, ours, "iterparse")
    for size in (cases // 10, cases):
        write_junit(junit, size)
        argv = [sys.executable, "-c", PEAK, *PROCTOR, "add", str(junit)]
        peak = int(subprocess.check_output(argv, cwd=project(scratch / "new"))) / 1024
        print(f"add {size:,} cases ({junit.stat().st_size / 1e6:.0f} MB): peak memory {peak:.0f} MiB", flush=True)


def fill(folder: Path, tests: int, runs: int) -> Path:
    """The first run goes in as an import does. The others copy it, with one result in a hundred turned over."""
    os.chdir(project(folder))
    chance = random.Random(0)
    with database.opened() as db, database.transaction(db):
        writer = Writer(db, 1)
        results: list[Result] = [(f"tests.test_m{n // 100}::test_{n}_", PASSED, "", 0) for n in range(tests)]
        writer.add(results, {}, "")
        save_outcomes(db, 1, writer.finish(RunInfo("junit")))
        blocks = db.execute("SELECT block, flags FROM outcomes").fetchall()
        for run in range(1, runs + 1):
            labels = {"event": chance.choice(["push", "schedule"]), "branch": f"branch-{run % 20}"}
            insert_run(
                db, run, str(run), "junit", f"{run}.xml", Context(f"{run // 2:040x}", 1, labels), RunInfo("junit")
            )
            for block, passes in blocks:
                flags = bytearray(passes)
                for offset in chance.sample(range(len(flags)), round(len(flags) / 100)):
                    flags[offset] = FAILED
                    row = [block * database.BLOCK + offset, run, f"assert {run} == 0"]
                    db.execute("INSERT INTO messages VALUES (?, ?, ?)", row)
                db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?)", [block, run, flags])
    return folder


def showing(scratch: Path, rounds: int) -> None:
    shapes = {
        "1M results": (10_000, 100),
        "10M, by more runs": (10_000, 1_000),
        "10M, by more tests": (100_000, 100),
        "10M, in 10,000 runs": (1_000, 10_000),
    }
    folders = {name: fill(scratch / f"{tests}x{runs}", tests, runs) for name, (tests, runs) in shapes.items()}
    show = [*PROCTOR, "show", "test_500_"]
    times = medians({name: functools.partial(call, show, folder) for name, folder in folders.items()}, rounds)
    small, *large = shapes
    for name in large:
        show_ratio("show one test", times, name, small)
    size = (folders[large[0]] / ".proctor/history.sqlite").stat().st_size
    print(f"the file with 10M results: {size / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=500_000, help="in the JUnit file")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        adding(Path(scratch), options.cases, options.rounds)
        showing(Path(scratch), options.rounds)


if __name__ == "__main__":
    main()
