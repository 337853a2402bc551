"""proctor beside pytest, xdist, rstest and unittest on published suites.

Each suite gets an environment of its own, so that no other suite's plugins lengthen its start.
"""

import os
import statistics
import subprocess
import sys
import tarfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from timing import run_chosen

CHECKOUT = Path(__file__).resolve().parent.parent
UNITTEST = "unittest discover -s tests -t ."
PANDAS_PARTS = ("scalar.timedelta", "scalar.period", "scalar.interval", "indexes.ranges")


class Suite(NamedTuple):
    packages: str  # the first is the one under test
    installed_tests: list[str]  # without any, the tests come from its source distribution
    pairs: list[tuple[str, str]]  # proctor's command and the peer's


SERIAL = [("proctor run", "pytest"), ("proctor run --fast", "pytest")]
SUITES = {
    "click": Suite(
        "click==8.5.1", [], [*SERIAL, ("proctor run -n 2", "pytest -n 2"), ("proctor run --fast -n 2", "pytest -n 2")]
    ),
    "networkx": Suite(
        "networkx==3.6.1 numpy scipy rstest",
        ["networkx.classes", "networkx.utils", "networkx.linalg"],
        [*SERIAL, ("proctor run --fast -n 2", "rstest -n 2")],
    ),
    "pandas": Suite(
        "pandas==3.1.2 hypothesis tzdata",
        [f"pandas.tests.{part}" for part in PANDAS_PARTS],
        [("proctor run -n 8 --preload pandas", "pytest -n 8"), ("proctor run --fast -n 8", "pytest -n 8")],
    ),
    "waitress": Suite("waitress==3.0.2", [], [(f"proctor {UNITTEST}", f"python -m {UNITTEST}")]),
}


def install(suite: Suite, folder: Path) -> Path:
    """Returns the folder to run the tests in."""
    pip, packages = folder / "bin/pip", suite.packages.split()
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([pip, "install", "-q", CHECKOUT, "pytest-xdist", *packages], check=True)
    if suite.installed_tests:
        (folder / "empty").mkdir()
        (folder / "empty/pytest.ini").write_text("[pytest]\n")
        return folder / "empty"
    only_source = f"--no-binary={packages[0].partition('==')[0]}"
    subprocess.run([pip, "download", "-q", "--no-deps", only_source, "-d", folder, packages[0]], check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    return folder / packages[0].replace("==", "-")


def measure(name: str, folder: Path, rounds: int) -> None:
    suite = SUITES[name]
    source = install(suite, folder)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYT")}
    environment |= {"PATH": f"{folder}/bin:{os.environ['PATH']}", "OPENBLAS_NUM_THREADS": "1"}
    arguments = ["-q", *(["--pyargs", *suite.installed_tests] if suite.installed_tests else [])]

    def seconds(command: str) -> float:
        start = time.perf_counter()
        subprocess.run([*command.split(), *arguments], cwd=source, env=environment, capture_output=True, check=True)
        return time.perf_counter() - start

    for ours, peer in suite.pairs:
        _warm_up, *ratios = (seconds(ours) / seconds(peer) for _ in range(rounds + 1))
        print(f"{name}: `{ours}` takes {statistics.median(ratios):.2f} times `{peer}`", flush=True)


if __name__ == "__main__":
    run_chosen({name: partial(measure, name) for name in SUITES}, __doc__, rounds=3)
