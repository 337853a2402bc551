"""proctor beside xdist on click's suite, and beside `python -m unittest` on waitress's.

It downloads both source distributions, and needs click 8.5.1 and waitress 3.0.2 installed.
"""

import argparse
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from engine import race

UNITTEST = "unittest discover -s tests -t ."


def download(requirement: str, into: Path) -> Path:
    name = requirement.partition("==")[0]
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", f"--no-binary={name}"]
    subprocess.run([*pip, "-d", into, requirement], check=True)
    with tarfile.open(next(into.glob(f"{name}-*.tar.gz"))) as archive:
        archive.extractall(into, filter="data")
    return into / requirement.replace("==", "-")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        click = download("click==8.5.1", Path(scratch))
        race("click, -n 2", click, rounds, "proctor run -q -n 2", "pytest -q -n 2", "xdist")
        waitress = download("waitress==3.0.2", Path(scratch))
        race("waitress", waitress, min(rounds, 3), f"proctor {UNITTEST} 2>&1", f"python -m {UNITTEST} 2>&1", "unittest")


if __name__ == "__main__":
    main()
