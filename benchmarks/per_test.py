"""What 100 overrides cost a suite of 5,000 trivial tests, and how soon a test that passes its memory limit is ended."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from engine import ENVIRONMENT, race, write_suite

LIMIT = 400  # MB
# It grows by 1 GB a second, and notes the time after each step.
GROWS = """
import resource, time

def test_grows():
    blocks, began = [], time.monotonic()
    with open("steps", "w", buffering=1) as steps:
        for step in range(1, 200):
            blocks.append(b"x" * 10_000_000)
            print(time.monotonic(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, file=steps)
            time.sleep(max(0, began + step / 100 - time.monotonic()))
"""


def overrides(folder: Path, rounds: int) -> None:
    write_suite(folder, 50, 100)
    patterns = [f"test_{number:04}.py::*" for number in range(50)] + [f"*::test_{number}" for number in range(50)]
    tables = "".join(f'[[profile.many.override]]\nmatch = "{pattern}"\ntimeout = 300\n' for pattern in patterns)
    (folder / "proctor.toml").write_text(tables)
    race("100 overrides", folder, rounds, "proctor run -q --profile many", "proctor run -q", "without them")


def memory(folder: Path, rounds: int) -> None:
    (folder / "pytest.ini").touch()
    (folder / "test_a.py").write_text(GROWS)
    delays = []
    for _ in range(rounds):
        argv = ["proctor", "run", "--max-memory", f"{LIMIT}M", "--json", "run.json"]
        subprocess.run(argv, cwd=folder, env=ENVIRONMENT, capture_output=True)
        assert json.loads((folder / "run.json").read_text())["incidents"][0]["kind"] == "memory"
        steps = [line.split() for line in (folder / "steps").read_text().splitlines()]
        over = [float(time) for time, megabytes in steps if int(megabytes) > LIMIT] or [0.0]
        delays.append(over[-1] - over[0])
    print(f"past the memory limit: ran on for {statistics.median(delays):.2f} s, at most {max(delays):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    for benchmark in (memory, overrides):
        with tempfile.TemporaryDirectory() as folder:
            benchmark(Path(folder), rounds)


if __name__ == "__main__":
    main()
