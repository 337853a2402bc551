"""`coverage run` measures only its own process, in which no test runs. So each test process measures itself."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# The options that can come from coverage's command line. The rest is read again from its configuration file.
_OPTIONS = ("branch", "concurrency", "context", "cover_pylib", "include", "omit", "source", "source_pkgs", "timid")


@contextlib.contextmanager
def measuring() -> Iterator[dict[str, Any]]:
    """Gives the value for `Job.coverage`, and afterwards adds the processes' data to what `coverage run` will save."""
    coverage: Any = sys.modules.get("coverage")
    current = coverage.Coverage.current() if hasattr(coverage, "Coverage") else None
    if current is None:
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="proctor-coverage-") as folder:
        arguments = {name: value for name in _OPTIONS if (value := current.get_option(f"run:{name}"))}
        files = {"config_file": current.config.config_file or False, "data_file": str(Path(folder, "data"))}
        yield arguments | files | {"data_suffix": True}
        # This process itself ran none of the project's code, which is no reason for a warning.
        quiet = ["no-data-collected", "module-not-imported"]
        current.set_option("run:disable_warnings", [*current.get_option("run:disable_warnings"), *quiet])
        for path in Path(folder).glob("data.*"):
            with contextlib.suppress(coverage.CoverageException):  # its process was killed while it wrote
                data = coverage.CoverageData(str(path))
                data.read()
                current.get_data().update(data)
