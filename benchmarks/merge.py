"""Is `proctor merge` linear? Times 10 and 100 shards of 1,000 tests, beside plain `json` on the same files."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import msgspec
from timing import medians, show_ratio

from proctor._model import verdicts
from proctor._model.shards import digest
from proctor._model.summary import Attempt, Shard, Step, Summary, TestResult


def write_shards(folder: Path, count: int, tests: int) -> list[Path]:
    ids = [f"tests/test_{number // 50}.py::test_case[{number}]" for number in range(count * tests)]
    selection = digest(ids)
    paths = []
    for index in range(count):
        attempts = [Attempt(verdict="passed", pid=4242, duration=0.0123, start=1.5, call_duration=0.01)]
        results = [
            TestResult(id=name, verdict="passed", attempts=attempts, module=name.partition("::")[0])
            for name in ids[index * tests : (index + 1) * tests]
        ]
        step = Step(runner="pytest", shard=Shard(index=index + 1, count=count, selected=len(ids), selection=selection))
        summary = Summary(exit_code=0, counts=verdicts.count(results), tests=results, steps=[step], commit="0" * 40)
        paths.append(folder / f"{index + 1}-of-{count}x{tests}.json")
        paths[-1].write_bytes(msgspec.json.encode(summary))
    return paths


def merge(paths: list[Path]) -> None:
    reports = ["--json", "all.json", "--junitxml", "all.xml"]
    argv = [sys.executable, "-m", "proctor", "merge", *map(str, paths), *reports]
    subprocess.run(argv, cwd=paths[0].parent, check=True, stdout=subprocess.DEVNULL)


def join_with_json(paths: list[Path]) -> None:
    """The least that a script could do: no checks, no JUnit and no process to start."""
    tests = [test for path in paths for test in json.loads(path.read_bytes())["tests"]]
    (paths[0].parent / "plain.json").write_text(json.dumps({"tests": tests}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=1000, help="in each shard")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        few, many = (write_shards(Path(folder), count, options.tests) for count in (10, 100))
        rivals = {
            "start-up": partial(merge, write_shards(Path(folder), 1, 1)),
            "10 shards": partial(merge, few),
            "100 shards": partial(merge, many),
            "plain json": partial(join_with_json, many),
        }
        times = medians(rivals, options.rounds)
    show_ratio("merge", times, "100 shards", "10 shards")
    net = {name: seconds - times["start-up"] for name, seconds in times.items()}
    show_ratio("merge, less its start-up (linear is 10)", net, "100 shards", "10 shards")
    show_ratio("merge against joining the files unchecked", times, "100 shards", "plain json")


if __name__ == "__main__":
    main()
