"""`proctor why` beside detect-test-pollution, and how often it names a cause for a test that fails at random.

The puzzles need uv, to make an environment that holds both tools. flaky_tests.py has real ones.
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from timing import medians

REPOSITORY = Path(__file__).resolve().parent.parent
HARMLESS = "import pytest\n@pytest.mark.parametrize('n', range(50))\ndef test_harmless(n): pass\n"
POLLUTER = "def test_pollutes(): app.state.append(1)\n"
CLEANER = "def test_cleans(): app.state.clear()\n"
VICTIM = "import app\ndef test_victim(): assert len(app.state) < {}\n"
# It leaves every clue that makes `why` try a cause, and none of them has a part in its failures.
UNLUCKY = """
import datetime, os, random, socket, threading
def test_unlucky():
    random.random(), datetime.date.today(), os.listdir("tests"), os.environ.get("CI")
    with open("scratch", "w"), socket.socket() as server:
        server.bind(("127.0.0.1", {port}))
    thread = threading.Thread(target=sum, args=[()])
    thread.start()
    thread.join()
    assert os.urandom(1)[0] >= {threshold}
"""


@dataclass(frozen=True)
class Puzzle:
    name: str
    test: str
    folder: str = "tests"
    files: dict[str, str] = field(default_factory=dict)


def generated(name: str, modules: int, additions: dict[int, str], tolerance: int = 1) -> Puzzle:
    """Fifty tests a module. The victim's module comes after three quarters of them."""
    files = {f"tests/test_{n:02}.py": f"import app\n{HARMLESS}{additions.get(n, '')}" for n in range(modules)}
    victim = f"tests/test_{modules * 3 // 4:02}_victim.py"
    files |= {"tests/app.py": "state = []\n", victim: VICTIM.format(tolerance)}
    return Puzzle(name, f"{victim}::test_victim", files=files)


GENERATED = [
    generated("one polluter in 1,000", 20, {7: POLLUTER}),
    generated("the same, after the victim", 20, {18: POLLUTER}),
    generated("a later test cleans up", 4, {0: POLLUTER, 2: CLEANER}),
    generated("two only together", 4, {0: POLLUTER, 2: POLLUTER}, tolerance=2),
    generated("at import", 4, {1: "app.state.append(1)\n"}),
]


class Bench:
    """Runs the tools, each time with a home directory of its own for the suites to write to."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.scripts = folder, Path(sys.executable).parent

    def move_in_with_peer(self) -> None:
        self.scripts = self.folder / "venv" / "bin"
        subprocess.run(["uv", "venv", "-q", "--python", sys.executable, self.scripts.parent], check=True)
        self.install(str(REPOSITORY), "detect-test-pollution")

    def install(self, *names: str) -> None:
        python = self.scripts / "python"
        subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "--python", python, *names], check=True)

    def call(self, suite: Path, tool: str, *args: str) -> str:
        with tempfile.TemporaryDirectory(dir=self.folder) as home:
            env = os.environ | {"HOME": home, "PATH": f"{self.scripts}:{os.environ['PATH']}"}
            return subprocess.run(
                [self.scripts / tool, *args], cwd=suite, env=env, capture_output=True, text=True
            ).stdout

    def why(self, suite: Path, test: str, *args: str) -> dict[str, Any]:
        answer: dict[str, Any] = json.loads(
            self.call(suite, "proctor", "why", test, "--budget=0", "--json=/dev/stdout", "--", *args)
        )
        return answer

    @contextlib.contextmanager
    def suite(self, puzzle: Puzzle) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            root = Path(name)
            for path, text in puzzle.files.items():
                (root / path).parent.mkdir(exist_ok=True)
                (root / path).write_text(text)
            (root / ".git").mkdir()
            yield root


def side_by_side(bench: Bench, puzzle: Puzzle, rounds: int) -> None:
    ours: list[dict[str, Any]] = []
    theirs: list[str] = []
    peer = ("detect-test-pollution", "--failing-test", puzzle.test, "--tests", puzzle.folder)
    with bench.suite(puzzle) as suite:
        seconds = medians(
            {
                "why": lambda: ours.append(bench.why(suite, puzzle.test, puzzle.folder)),
                "peer": lambda: theirs.append(bench.call(suite, *peer)),
            },
            rounds,
        )
    answer = ours[-1]
    line = f"{puzzle.name}: why {answer['cause']}, {len(answer['culprits'])} named, {answer['runs']} runs"
    undoing = sum(row["runs"] for row in answer["experiments"] if row["purpose"] == "undo")
    line += f" ({undoing} of them for the state), {seconds['why']:.1f} s; detect-test-pollution "
    if "the polluting test is" in theirs[-1]:
        confirming = sum(row["duration"] for row in answer["experiments"] if row["purpose"] not in ("probe", "narrow"))
        ratio = seconds["why"] / seconds["peer"]
        line += f"{theirs[-1].count('running step') + 4} runs, {seconds['peer']:.1f} s; ratio {ratio:.2f}"
        line += f" ({ratio * (1 - confirming / answer['duration']):.2f} without the confirmation and the state)"
    else:
        line += "names none"
    print(line, flush=True)


def false_causes(bench: Bench, trials: int, jobs: int) -> None:
    def cause(number: int) -> str:
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        unlucky = UNLUCKY.format(port=port, threshold=round(256 * (0.1 + 0.4 * (number * 37 % 100) / 99)))
        files = {"tests/test_a.py": HARMLESS.replace("50", "10"), "tests/test_b.py": unlucky}
        puzzle = Puzzle("", "tests/test_b.py::test_unlucky", files=files)
        with bench.suite(puzzle) as suite:
            answer = bench.why(suite, puzzle.test)
        print(
            f"{number + 1}: {answer['cause']}, {answer['runs']} runs{'' if answer['complete'] else ', cut short'}",
            flush=True,
        )
        return str(answer["cause"])

    with ThreadPoolExecutor(jobs) as threads:
        causes = Counter(threads.map(cause, range(trials)))
    false = trials - causes["random"] - causes["not-reproduced"]
    print(f"{trials} tests that fail at random, 10% to 50%: {false} got a false cause ({dict(causes)})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1, help="timed, after one of warm-up; 0 leaves the puzzles out")
    parser.add_argument("--random", type=int, default=2, metavar="N", help="tests that fail at random; 100 in full")
    parser.add_argument("--jobs", type=int, default=1, help="how many of those are tried at once")
    options = parser.parse_args()
    if options.rounds and not shutil.which("uv"):
        parser.error("uv is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        if options.rounds:
            bench.move_in_with_peer()
            for puzzle in GENERATED:
                side_by_side(bench, puzzle, options.rounds)
        if options.random:
            false_causes(bench, options.random, options.jobs)


if __name__ == "__main__":
    main()
