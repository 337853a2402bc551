"""From a save to the verdict: `proctor watch` beside a fresh pytest, on one of networkx's test modules.

It works on a copy of the installed networkx, and needs numpy and scipy installed too.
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
        project = Path(name)
        shutil.copytree(Path(importlib.util.find_spec("networkx").origin).parent, project / "networkx")
        (project / "pytest.ini").touch()
        arguments = ["-q", options.module]
        argv = [sys.executable, "-m", "proctor", "watch", *arguments]
        with subprocess.Popen(argv, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as watcher:

            def read_to_verdict() -> None:
                verdict = next(line for line in watcher.stdout if line.startswith(("proctor: green", "proctor: red")))
                assert "green" in verdict, verdict

            def save() -> None:
                with (project / options.module).open("a", encoding="utf-8") as file:
                    file.write(f"# {time.time()}\n")
                read_to_verdict()

            def run_pytest() -> None:
                subprocess.run(
                    [sys.executable, "-m", "pytest", *arguments], cwd=project, capture_output=True, check=True
                )

            read_to_verdict()
            times = medians({"watch": save, "pytest": run_pytest}, options.rounds)
            watcher.communicate("q")
        show_ratio(f"a save of {options.module}", times, "watch", "pytest")


if __name__ == "__main__":
    main()
