"""The page of a run of 50,000 tests: its size, and how soon it is usable in headless Chromium.

The targets are under 10 MB and within 2 s. The peer is the same browser opening a plain table of the same tests.
Needs selenium, with chromium and chromedriver on PATH.
"""

import argparse
import html
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from timing import show_ratio

from proctor._model import verdicts
from proctor._model.summary import Activity, Attempt, Incident, Sample, Step, Summary, TestResult
from proctor._report.html import run_page

WORKERS = 8
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --window-size=1400,1000"

# Runs an action, waits until a condition holds and a frame has been painted, and gives the milliseconds taken.
# The page's own clock is used, which starts with the navigation and so leaves out the closing of the page before.
TIMED = """
const began = %s, finish = () => arguments[0](performance.now() - began);
%s;
const poll = () => (%s) ? requestAnimationFrame(() => setTimeout(finish)) : setTimeout(poll, 2);
poll();
"""
FIRST_ROW = "document.querySelector('tbody tr')"
ACTIONS = {
    "search": ("search.value = 'case_77'; search.dispatchEvent(new Event('input'))", "found.innerText.includes('of')"),
    "open a test": (f"{FIRST_ROW}.click()", "!details.hidden"),
    "zoom": ("document.getElementById('zoom-in').click()", "range.innerText.includes('to')"),
}


def invented_run(count: int, failing: float) -> Summary:
    """Ids and output hold random digits, as real ones do, so that they cannot be packed away to nothing."""
    chance = random.Random(1)
    clocks = [1.0] * WORKERS
    tests, incidents = [], []
    for number in range(count):
        slot = clocks.index(min(clocks))
        name = (
            f"tests/area_{number // 2000}/test_part_{number // 50}.py::test_case_{number}[{chance.getrandbits(32):x}]"
        )
        start, duration = clocks[slot], chance.expovariate(20)
        clocks[slot] += duration + 0.0005
        attempt = Attempt(verdict="passed", worker=f"gw{slot}", pid=4000 + slot, start=start, duration=duration)
        if chance.random() < failing:
            attempt.verdict, attempt.message = "failed", f"AssertionError: {chance.random()} is not 0"
            attempt.detail = f"    def test_case_{number}():\n>       check(value)\nE   {attempt.message}\n" * 10
            attempt.output = {"stdout": "".join(f"step {chance.getrandbits(64):x} done\n" for _ in range(40))}
        if number % 10 == 0:
            attempt.activities = [Activity(kind="process", name="tool", start=start, duration=duration / 2)]
        if number % 2000 == 0:
            leak = Incident(kind="leak", phase="teardown", subject=name, detail="left sleep running", at=clocks[slot])
            leak.worker = attempt.worker
            incidents.append(leak)
        tests.append(TestResult(id=name, verdict=attempt.verdict, attempts=[attempt]))
    samples = [Sample(at=second, pressure=chance.random()) for second in range(1, int(max(clocks)))]
    summary = Summary(exit_code=1, counts=verdicts.count(tests), tests=tests, incidents=incidents, samples=samples)
    summary.steps, summary.duration = [Step(runner="pytest")], max(clocks)
    return summary


def plain_table(summary: Summary) -> str:
    rows = (f"<tr><td>{t.verdict}<td>{html.escape(t.id)}<td>{t.attempts[0].duration:.3f}" for t in summary.tests)
    return f"<!doctype html><title>Tests</title><table><tbody>{''.join(rows)}</table>"


@contextmanager
def chromium(profile: Path) -> Iterator[webdriver.Chrome]:
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        sys.exit("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in [*FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.set_script_timeout(120)
        yield browser


def measure(browser: webdriver.Chrome, title: str, summary: Summary, folder: Path, rounds: int) -> None:
    began = time.perf_counter()
    size = (folder / "page.html").write_bytes(run_page(summary))
    print(f"{title}: {size / 1e6:.2f} MB, written in {time.perf_counter() - began:.2f} s", flush=True)
    (folder / "table.html").write_text(plain_table(summary))

    def timed(action: str, ready: str, since: str = "performance.now()") -> float:
        return float(browser.execute_async_script(TIMED % (since, action, ready))) / 1000

    def visit(name: str) -> float:
        browser.get("about:blank")
        browser.get((folder / name).as_uri())
        return timed("", FIRST_ROW, since="0")

    seconds = defaultdict(list)
    for _ in range(rounds + 1):  # the first warms up
        seconds["a plain table"].append(visit("table.html"))
        seconds["proctor"].append(visit("page.html"))
        for name, (action, ready) in ACTIONS.items():
            seconds[name].append(timed(action, ready))
    times = {name: statistics.median(each[1:]) for name, each in seconds.items()}
    show_ratio(f"{title}, until usable", times, "proctor", "a plain table")
    print(f"{title}: " + ", ".join(f"{name} {times[name] * 1000:.0f} ms" for name in ACTIONS), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, chromium(Path(name) / "profile") as browser:
        for failing in (0.01, 1.0):
            title = f"{options.tests:,} tests, {failing:.0%} failing"
            measure(browser, title, invented_run(options.tests, failing), Path(name), options.rounds)


if __name__ == "__main__":
    main()
