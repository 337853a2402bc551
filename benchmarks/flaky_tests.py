"""`proctor why` on real flaky tests beside detect-test-pollution, and `proctor hunt` on healthy published suites.

It needs uv, and downloads each project's source distribution. Each part takes some minutes; name projects to run
fewer. The tests are from the Python list of IDoFT (https://github.com/TestingResearchIllinois/idoft). Their causes were
labelled by a model from runs of plain pytest: alone, twice, and after other tests. An answer is right if it has such a
cause, and plain pytest then gives the other verdict after the culprits that it names.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent
NEEDS = """pytest detect-test-pollution pip setuptools<70 wheel mock six bottle colorama boltons appdirs smartypants
serpent SQLAlchemy<1.4 freezegun"""


@dataclass(frozen=True)
class Project:
    sdist: str
    folder: str  # with its tests
    causes: dict[str, str] = field(default_factory=dict)  # by id, after the folder; some tests have two
    options: str = ""

    @property
    def name(self) -> str:
        return self.sdist.partition("==")[0]


# fmt: off
FLAKY = [
    Project("accessify==0.3.1", "tests", {
        "/interfaces/test_implements.py::test_implements_not_cls_convention": "order",
    }),
    Project("alphanum-code==0.1.1", "tests", {
        "/test_alphanum_code.py::test_init_code": "order",
        "/test_alphanum_code.py::test_next_code": "needs",
    }),
    Project("bottle-neck==1.23", "test", {
        "/test_routing.py::test_router_register_handler_fn_pass": "order",
        "/test_routing.py::test_router_register_handler_cbv_pass": "needs",
    }),
    Project("lithoxyl==20.0.0", "lithoxyl", {
        "/tests/test_stats.py::test_acc_random": "needs",
        "/tests/test_stats.py::test_momentacc_norm": "order repeat",
    }),
    Project("ljson==0.5.4", "test", {
        "/test_ljson_disk.py::test_contains": "order",
        "/test_ljson_disk.py::test_delete": "order",
        "/test_ljson_disk.py::test_edit": "order",
        "/test_ljson_mem.py::test_unique_check": "repeat",
    }),
    Project("logzero==1.5.0", "tests", options="-k 'not syslog'", causes={
        "/test_logzero.py::test_default_logger_stderr_output": "needs",
        "/test_logzero.py::test_write_to_logfile_and_stderr": "order repeat",
    }),
    Project("mccabe==0.6.1", "test_mccabe.py", {"::RegressionTests::test_max_complexity_is_always_an_int": "needs"}),
    Project("pytidy==0.4.0", "tests", {
        "/test_dataclass.py::test_class_is_inserted_to_dataclass": "order",
        "/test_function.py::test_object_insertion": "order",
        "/test_function.py::test_return_type_none": "order",
    }),
    Project("tale==4.7", "tests", {
        "/test_commands.py::TestCommandDecorators::test_cmd_decorator": "repeat",
        "/test_commands.py::TestCommandDecorators::test_no_duplicates": "repeat",
    }),
    Project("yamicache==0.6.0", "tests", {
        "/test_class.py::test_keyed_cached": "order",
        "/test_class.py::test_utility": "order",
        "/test_collide.py::test_avoid_collision": "repeat",
        "/test_noclass.py::test_main": "order repeat",
        "/test_serialization.py::test_serialization": "repeat",
    }),
    Project("zanna==0.3.1", "tests", {
        "/test_decorators.py::TestDecorators::test_class_decorated": "order",
        "/test_decorators.py::TestDecorators::test_provider_decorated": "order",
    }),
]
# fmt: on
HEALTHY = [
    Project("cachetools==8.0.0", "tests"),
    Project("inflection==0.5.1", "test_inflection.py"),
    Project("iniconfig==2.3.1", "testing"),
    Project("itsdangerous==2.2.0", "tests"),
    Project("toolz==1.2.0", "toolz"),
]


class Tools:
    """One environment for proctor and its peer. Each command gets a fresh copy of the project and its own home."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        if not self.python.exists():
            subprocess.run(["uv", "venv", "-q", "--python", sys.executable, folder / "venv"], check=True)
            install = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", self.python]
            subprocess.run([*install, "-e", REPOSITORY, *NEEDS.split()], check=True)

    def download(self, project: Project) -> None:
        if (self.folder / project.name).exists():
            return
        with tempfile.TemporaryDirectory() as into:
            pip = [self.python, "-m", "pip", "download", "-q", "--no-deps", f"--no-binary={project.name}"]
            old_style = ["--no-build-isolation"] if project.causes else []  # their setup.py needs an older setuptools
            subprocess.run([*pip, *old_style, "-d", into, project.sdist], check=True)
            with tarfile.open(next(Path(into).glob("*.tar.gz"))) as archive:
                archive.extractall(into, filter="data")
            shutil.move(next(path for path in Path(into).iterdir() if path.is_dir()), self.folder / project.name)

    def run(self, project: Project, tool: str, *args: str) -> str:
        with tempfile.TemporaryDirectory() as home:
            copy = shutil.copytree(self.folder / project.name, Path(home, "project"))
            env = {"HOME": home, "PYTEST_ADDOPTS": f"-o addopts= {project.options}", "PYTHONPATH": str(copy / "src")}
            # With -m, the project's own folder is on the path. The peer passes that to pytest itself.
            start = [self.python, "-m", tool] if tool.isidentifier() else [self.python.with_name(tool)]
            argv = [*start, *args]
            return subprocess.run(argv, cwd=copy, env=os.environ | env, capture_output=True, text=True).stdout

    def proctor(self, project: Project, *args: str) -> Any:
        return json.loads(self.run(project, "proctor", *args, "--json=/dev/stdout", "--", project.folder))

    def ends_in_a_pass(self, project: Project, tests: list[str]) -> bool:
        """Under plain pytest."""
        lines = self.run(project, "pytest", "-v", "--tb=no", "-rN", "--keep-duplicates", *tests).splitlines()
        return any("PASSED" in line for line in [line for line in lines if line.startswith(tests[-1])][-1:])


def ask_why(tools: Tools, projects: list[Project]) -> None:
    score: Counter[str] = Counter()
    for project in projects:
        for name, causes in project.causes.items():
            test = project.folder + name
            answer = tools.proctor(project, "why", test, "--budget=0")
            cause, state = answer["cause"], [change["name"] for change in answer["state"]]
            is_right = cause in causes.split()
            if is_right and cause != "repeat":
                is_right = tools.ends_in_a_pass(project, [*answer["culprits"], test]) == (cause == "needs")
            score.update(tests=1, right=is_right, state=is_right and bool(state))
            print(
                f"{'ok  ' if is_right else 'MISS'} {project.name} {test.rpartition('::')[2]}: {cause},"
                f" {answer['runs']} runs, state {state}",
                flush=True,
            )
    print("{tests} tests: the right cause for {right}, and the state for {state}".format_map(score))


def ask_the_peer(tools: Tools, projects: list[Project]) -> None:
    score: Counter[str] = Counter()
    for project in projects:
        for name, causes in project.causes.items():
            args = "--failing-test", project.folder + name, "--tests", project.folder
            named = "the polluting test is" in tools.run(project, "detect-test-pollution", *args)
            score.update(tests=1, victims="order" in causes, named=named)
            print(f"{'ok  ' if named else 'MISS'} {project.name} {name.rpartition('::')[2]} ({causes})", flush=True)
    print("{tests} tests, {victims} with a polluter: detect-test-pollution names one for {named}".format_map(score))


def hunt(tools: Tools, projects: list[Project], budget: str) -> None:
    for project in projects:
        found = tools.proctor(project, "hunt", "--budget", budget)
        rounds = sum(each["runs"] for each in found["rounds"] if each["name"] != "one test alone")
        print(
            f"{project.name}: {found['tests']} tests, {rounds} whole runs, {len(found['findings'])} accused", flush=True
        )
        for each in found["findings"]:
            print(f"  {each['test']}: {each['cause']}. {each['finding']}\n    {each['reproduce']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["why", "peer", "hunt", "download"])
    parser.add_argument("names", nargs="*", metavar="PROJECT")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the environment and the downloads here")
    parser.add_argument("--budget", default="2m", help="for each hunt")
    options = parser.parse_intermixed_args()
    projects = {"why": FLAKY, "peer": FLAKY, "hunt": HEALTHY, "download": FLAKY + HEALTHY}[options.what]
    projects = [each for each in projects if each.name in (options.names or [each.name])]
    with tempfile.TemporaryDirectory() as scratch:
        tools = Tools((options.keep or Path(scratch)).resolve())
        for project in projects:
            tools.download(project)
        if options.what == "why":
            ask_why(tools, projects)
        elif options.what == "peer":
            ask_the_peer(tools, projects)
        elif options.what == "hunt":
            hunt(tools, projects, options.budget)


if __name__ == "__main__":
    main()
