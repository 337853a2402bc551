"""Run by the tests' interpreter, as a script: imports one package as the tests would, and says from where.

It may use the standard library and pytest, but not proctor. Its one argument is a JSON object.
"""

import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # this file's folder

import atexit
import contextlib
import fnmatch
import glob
import importlib
import json
import os
import traceback
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NoReturn


def main(request: dict[str, Any]) -> None:
    answers = os.dup(1)  # pytest's capture is about to take the original

    def import_and_answer() -> NoReturn:
        os.write(answers, f"\n{request['mark']}{json.dumps(look_up(request['package']))}\n".encode())
        atexit._run_exitfuncs()
        os._exit(0)  # threads that the package started must not hold up the run

    if not getattr(sys.flags, "safe_path", False):
        sys.path[:0] = request["script_folders"]
    sys.path[:0] = request["folders"]
    if request["pytest_args"] is not None:
        with contextlib.suppress(Exception, SystemExit):  # the run proper will report what is wrong with pytest
            start_pytest(request["pytest_args"], import_and_answer)
    import_and_answer()


def look_up(package: str) -> dict[str, Any]:
    try:
        module = importlib.import_module(package)
    except BaseException as error:
        return {"error": traceback.format_exception_only(type(error), error)[-1].strip()}
    file = getattr(module, "__file__", None)
    places = [file] if file else list(getattr(module, "__path__", ()))
    return {"places": [os.path.abspath(place) for place in places]}


def start_pytest(args: list[str], import_and_answer: Any) -> None:
    """Let pytest set up `sys.path`, from its `pythonpath` setting and the first conftests. No session starts."""
    import pytest

    class Probe:
        @pytest.hookimpl(hookwrapper=True, trylast=True)
        def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, Any, None]:
            yield  # a conftest may fail, perhaps for want of this very package
            add_test_folder(early_config)
            import_and_answer()

    pytest.main([*args, "--capture=no"] if "--" not in args else args, plugins=[Probe()])


def add_test_folder(config: Any) -> None:
    """Before pytest imports a test module, it puts the folder above that module's package on `sys.path`."""
    mode = config.known_args_namespace.importmode
    if mode == "importlib" or (first := next(files_of_tests(config), None)) is None:
        return
    folder = first.parent
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder = folder.parent
    sys.path.insert(0 if mode == "prepend" else len(sys.path), str(folder))


def files_of_tests(config: Any) -> Iterator[Path]:
    def matches(name: str, setting: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in config.getini(setting))

    def walk(folder: Path) -> Iterator[Path]:
        with contextlib.suppress(OSError):
            for entry in sorted(folder.iterdir(), key=lambda entry: (entry.is_file(), entry.name)):
                if entry.is_file():
                    if entry.suffix == ".py" and matches(entry.name, "python_files"):
                        yield entry
                elif not (entry.is_symlink() or matches(entry.name, "norecursedirs") or is_environment(entry)):
                    yield from walk(entry)

    named = [os.path.abspath(each.partition("::")[0]) for each in config.known_args_namespace.file_or_dir]
    paths = [Path(each) for each in named if os.path.exists(each)]
    if not paths and Path.cwd() == config.rootpath:
        paths = [Path(found).absolute() for each in config.getini("testpaths") for found in sorted(glob.glob(each))]
    for path in paths or [Path.cwd()]:
        yield from [path] if path.suffix == ".py" else walk(path)


def is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
