"""From a save to the verdict: `proctor watch` beside a fresh pytest, on one of networkx's test modules.

Each works on its own copy of the installed networkx, in which the module has just been saved. Install
networkx[default], as its developers do.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import medians, show_ratio

MODULE = "networkx/algorithms/tests/test_cluster.py"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--module", default=MODULE)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        project, other = Path(name, "watched"), Path(name, "plain")
        for copy in (project, other):
            shutil.copytree(Path(importlib.util.find_spec("networkx").origin).parent, copy / "networkx")
            (copy / "pytest.ini").touch()
        arguments = ["-q", options.module]
        argv = [sys.executable, "-m", "proctor", "watch", *arguments]
        with subprocess.Popen(argv, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as watcher:

            def read_to_verdict() -> None:
                verdict = next(line for line in watcher.stdout if line.startswith(("proctor: green", "proctor: red")))
                assert "green" in verdict, verdict

            def save(copy: Path) -> None:
                with (copy / options.module).open("a", encoding="utf-8") as file:
                    file.write(f"# {time.time()}\n")

            def run_watched() -> None:
                save(project)
                read_to_verdict()

            def run_pytest() -> None:
                save(other)
                subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=other, capture_output=True, check=True)

            read_to_verdict()
            times = medians({"watch": run_watched, "pytest": run_pytest}, options.rounds)
            watcher.communicate("q")
        show_ratio(f"a save of {options.module}", times, "watch", "pytest")


if __name__ == "__main__":
    main()
