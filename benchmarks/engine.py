"""proctor run beside plain pytest, xdist and a shell loop. It needs numpy, scipy and pytest-cov."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from timing import medians, run_chosen, show_ratio

SCRIPTS = Path(sys.executable).parent
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
ENVIRONMENT["PATH"] = f"{SCRIPTS}:{os.environ['PATH']}"


def write_suite(folder: Path, modules: int, tests: int, body: str = "pass") -> None:
    (folder / "pytest.ini").write_text("[pytest]\n")
    for module in range(modules):
        functions = "".join(f"def test_{number}():\n    {body}\n" for number in range(tests))
        (folder / f"test_{module:04}.py").write_text(f"import os, time\n{functions}")


def shell(folder: Path, command: str) -> None:
    subprocess.run(command, shell=True, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)


def race(title: str, folder: Path, rounds: int, ours: str, peer: str, peers_name: str, fast: bool = False) -> None:
    """With `fast`, proctor also takes a turn with `--fast`."""
    own = {"proctor": ours} | ({"--fast": f"{ours} --fast"} if fast else {})
    commands = own | {peers_name: peer}
    times = medians({name: partial(shell, folder, command) for name, command in commands.items()}, rounds)
    for name in own:
        show_ratio(title, times, name, peers_name)


def supervisor_megabytes(folder: Path) -> float:
    """The peak resident size of the supervisor alone, which the kernel keeps until it exits."""
    process = subprocess.Popen(["proctor", "run", "-q"], cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        _, found, rest = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")
        peak = int(rest.split()[0]) if found else peak
        time.sleep(0.005)
    return peak / 1024


def one(folder: Path, rounds: int) -> None:
    write_suite(folder, 1, 1)
    race("one test", folder, 4 * rounds, "proctor run -q", "pytest -q", "pytest")


def serial(folder: Path, rounds: int) -> None:
    write_suite(folder, 50, 100)
    race("5,000 tests", folder, rounds, "proctor run -q", "pytest -q", "pytest", fast=True)


def large(folder: Path, rounds: int) -> None:
    write_suite(folder, 500, 100)
    race("50,000 tests", folder, min(rounds, 3), "proctor run -q", "pytest -q", "pytest", fast=True)
    print(f"50,000 tests: the supervisor's peak is {supervisor_megabytes(folder):.0f} MB")


def flood(folder: Path, rounds: int) -> None:
    write_suite(folder, 1, 1, "[os.write(1, b'x' * 10**6) for _ in range(200)]; os.kill(os.getpid(), 9)")
    print(f"200 MB of output, then a crash: the supervisor's peak is {supervisor_megabytes(folder):.0f} MB")


def parallel(folder: Path, rounds: int) -> None:
    write_suite(folder, 50, 100)
    race("5,000 tests, -n 2", folder, rounds, "proctor run -q -n 2", "pytest -q -n 2", "xdist", fast=True)


def coverage(folder: Path, rounds: int) -> None:
    write_suite(folder, 30, 100, "sorted(range(100))")
    options = "-q --cov=. --cov-branch"
    race("3,000 tests with coverage", folder, min(rounds, 3), f"proctor run {options}", f"pytest {options}", "pytest")


def isolate(folder: Path, rounds: int, options: str = "") -> None:
    write_suite(folder, 40, 5)
    loop = 'for module in test_*.py; do pytest -q "$module" || exit; done'
    ours = f"proctor run -q --isolate module {options}".strip()
    race(f"40 modules, {ours.partition('-q ')[2]}", folder, min(rounds, 3), ours, loop, "a shell loop", fast=True)


def preload(folder: Path, rounds: int) -> None:
    (folder / "conftest.py").write_text("import numpy, scipy.stats\n")
    isolate(folder, rounds, "--preload numpy --preload scipy.stats")


def busy_shares(folder: Path) -> tuple[float, float]:
    """How much of the workers' time goes to tests: from the first test on, and from the last worker's first."""
    shell(folder, "proctor run -q -n 32 --json out.json")
    attempts = [test["attempts"][0] for test in json.loads((folder / "out.json").read_text())["tests"]]
    spans = [(each["start"], each["start"] + each["duration"], each["worker"]) for each in attempts]
    firsts = {worker: start for start, _, worker in sorted(spans, reverse=True)}
    last = max(end for _, end, _ in spans)

    def share(since: float) -> float:
        return sum(max(0, end - max(start, since)) for start, end, _ in spans) / (32 * (last - since))

    return share(min(firsts.values())), share(max(firsts.values()))


def busy(folder: Path, rounds: int) -> None:
    write_suite(folder, 20, 100, "time.sleep(0.05)")
    whole, steady = map(statistics.median, zip(*(busy_shares(folder) for _ in range(min(rounds, 3))), strict=True))
    print(f"32 workers, 2,000 tests of 50 ms: busy {whole:.0%} from the first test, {steady:.0%} once all have begun")


BENCHMARKS: dict[str, Callable[[Path, int], None]] = {
    each.__name__: each for each in (one, serial, large, flood, parallel, coverage, isolate, preload, busy)
}


if __name__ == "__main__":
    run_chosen(BENCHMARKS, __doc__, rounds=5)
