"""A small suite for each plugin, and what to compare once it has run."""

import html
import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Suite:
    tests: str  # written twice: as test_a.py, and as test_z.py
    arguments: str = ""
    observe: Callable = lambda project, output: None  # what the plugin has left behind or printed
    files: dict[str, str] = field(default_factory=dict)
    needs: tuple[str, ...] = ()  # other distributions
    works_under_xdist: bool = True  # if not, proctor's workers are held to a serial pytest


def load(project, name):
    return json.loads(project.read(name))


def lines_of(name):
    return lambda project, output: sorted(project.read(name).splitlines())


def files_in(folder):
    def observe(project, output):
        files = (each for each in (project.path / folder).rglob("*") if each.is_file())
        return {str(each.relative_to(project.path)): each.read_text() for each in files}

    return observe


def allure_results(project, output):
    results = [json.loads(each.read_text()) for each in project.path.glob("allure/*-result.json")]
    return sorted((each["fullName"], each["status"] == "passed", len(each.get("steps", ()))) for each in results)


def benchmarks(project, output):
    """Under xdist the plugin measures nothing."""
    saved = project.read("benchmarks.json") if (project.path / "benchmarks.json").exists() else ""
    return sorted(
        (each["fullname"], each["stats"]["rounds"]) for each in json.loads(saved or "{}").get("benchmarks", ())
    )


def html_rows(project, output):
    tests = json.loads(html.unescape(re.search(r'data-jsonblob="(.*?)"', project.read("report.html"))[1]))["tests"]
    return {name: [each["result"] for each in rows] for name, rows in tests.items()}


def json_report(project, output):
    report = load(project, ".report.json")
    tests = {each["nodeid"]: (each["outcome"], each.get("metadata")) for each in report["tests"]}
    return report["exitcode"], report["summary"], tests


def logged_reports(project, output):
    records = map(json.loads, project.read("log.jsonl").splitlines())
    return sorted((each["nodeid"], each["outcome"]) for each in records if each.get("when") == "call")


def scenarios(project, output):
    elements = (each for feature in load(project, "cucumber.json") for each in feature["elements"])
    return sorted([step["result"]["status"] for step in each["steps"]] for each in elements)


def counts(*patterns):
    return lambda project, output: [len(re.findall(pattern, output)) for pattern in patterns]


def totals(project, output):
    return Counter(
        re.findall(r"(\d+ (?:passed|failed|rerun|skipped))\b", re.findall(r"=+ (.* in [\d.]+s)", output)[-1])
    )


PASS_AND_FAIL = """
    def test_passes(): pass
    def test_fails(): assert 1 == 2
"""

SUITES = {
    "allure-pytest": Suite(
        """
        import allure
        def test_steps():
            with allure.step("weigh"): allure.attach("4 kg")
        def test_fails(): assert 1 == 2
        """,
        "--alluredir allure --clean-alluredir",
        allure_results,
    ),
    "anyio": Suite(
        """
        import anyio, pytest
        pytestmark = pytest.mark.anyio
        @pytest.fixture(scope="module", params=["asyncio", "trio"])
        def anyio_backend(request): return request.param
        @pytest.fixture(scope="module")
        async def server(anyio_backend):
            async with await anyio.open_process(["sleep", "100"]) as process:
                yield process
                process.kill()
        async def test_one(server): assert server.returncode is None
        async def test_two(server): assert server.returncode is None
        """
    ),
    "flaky": Suite(
        """
        from flaky import flaky
        tries = []
        @flaky(max_runs=3)
        def test_third_time():
            tries.append(1)
            assert len(tries) == 3
        @flaky
        def test_never(): assert False
        """,
        observe=totals,
    ),
    "hypothesis": Suite(
        """
        from hypothesis import given, settings, strategies
        @settings(max_examples=20, deadline=None, derandomize=True)
        @given(strategies.integers(0, 100))
        def test_small(n): assert n < 12
        """,
        "--hypothesis-show-statistics --tb=short",
        counts(r"E +n=12,", "during generate phase"),
    ),
    "pyfakefs": Suite(
        """
        import os, pytest
        @pytest.fixture(scope="module")
        def disk(fs_module): fs_module.create_file("/fake/settings")
        def test_one(disk): assert os.listdir("/fake") == ["settings"]
        def test_two(disk): assert os.path.exists("/proc")
        """
    ),
    "pytest-asyncio": Suite(
        """
        import asyncio, pytest, pytest_asyncio
        pytestmark = pytest.mark.asyncio(loop_scope="module")
        @pytest_asyncio.fixture(scope="module", loop_scope="module")
        async def server():
            process = await asyncio.create_subprocess_exec("sleep", "100")
            yield process
            process.kill()
            await process.wait()
        async def test_one(server): assert server.returncode is None
        async def test_two(server): assert server.returncode is None
        """
    ),
    "pytest-bdd": Suite(
        """
        from pytest_bdd import given, parsers, scenarios, then
        scenarios("shop.feature")
        @given("a basket", target_fixture="basket")
        def basket(): return [1]
        @then(parsers.parse("it holds {count:d}"))
        def holds(basket, count): assert len(basket) == count
        """,
        "--cucumberjson cucumber.json",
        scenarios,
        {
            "shop.feature": """
            Feature: Shop
              Scenario: Right
                Given a basket
                Then it holds 1
              Scenario: Wrong
                Given a basket
                Then it holds 2
            """
        },
        works_under_xdist=False,
    ),
    "pytest-benchmark": Suite(
        "def test_speed(benchmark): benchmark.pedantic(abs, (1,), rounds=3)",
        "--benchmark-json benchmarks.json",
        benchmarks,
    ),
    "pytest-check": Suite(
        """
        def test_two_faults(check):
            check.equal(1, 2)
            check.equal(3, 4)
        def test_next(check): check.equal(1, 1)
        """,
        observe=counts("Failed Checks: 2"),
    ),
    "pytest-cov": Suite(
        """
        import shop
        def test_tax(): assert shop.tax(__name__)
        """,
        "--cov=shop --cov-branch --cov-report=json --cov-fail-under=50",
        lambda project, output: load(project, "coverage.json")["totals"],
        {
            "shop.py": """
            def tax(kind):
                if kind == "test_a":
                    return 5
                if kind == "test_z":
                    return 7
                raise ValueError(kind)
            """
        },
    ),
    "pytest-dependency": Suite(
        """
        import pytest
        @pytest.mark.dependency()
        def test_good(): pass
        @pytest.mark.dependency()
        def test_bad(): assert False
        @pytest.mark.dependency(depends=["test_good"])
        def test_runs(): pass
        @pytest.mark.dependency(depends=["test_bad"])
        def test_skips(): pass
        """
    ),
    "pytest-django": Suite(
        """
        from django.contrib.auth.models import Group
        from django.db import connection
        def test_db(db, worker_id):
            Group.objects.create(name="one")
            assert connection.settings_dict["NAME"] == "testdb" + ("" if worker_id == "master" else f"_{worker_id}")
        def test_is_kept_out(): Group.objects.count()
        """,
        "--ds settings -o pythonpath=.",
        files={
            "settings.py": """
            SECRET_KEY = "none"
            INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
            DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db", "TEST": {"NAME": "testdb"}}}
            """
        },
    ),
    "pytest-env": Suite(
        """
        import os
        def test_set(): assert os.environ["STAGE"] == "test"
        def test_derived(): assert os.environ["DATABASE"] == "shop_test"
        """,
        files={"pytest.ini": "[pytest]\nenv =\n  STAGE=test\n  D:DATABASE=shop_{STAGE}"},
    ),
    "pytest-forked": Suite(
        """
        import os, pytest
        pytestmark = pytest.mark.forked
        changed = []
        def test_changes(): changed.append(1)
        def test_is_clean(): assert not changed
        def test_dies(): os.abort()
        """
    ),
    "pytest-freezer": Suite(
        """
        import datetime, pytest
        @pytest.mark.freeze_time("2001-02-03")
        def test_frozen(): assert datetime.date.today().year == 2001
        def test_moved(freezer): freezer.move_to("2100-01-01")
        """
    ),
    "pytest-html": Suite(PASS_AND_FAIL, "--html report.html", html_rows, needs=("pytest-metadata",)),
    "pytest-instafail": Suite(PASS_AND_FAIL, "--instafail", counts(r"_ test_fails _")),
    "pytest-json-report": Suite(
        """
        def test_passes(json_metadata): json_metadata["rig"] = 4
        def test_fails(): assert 1 == 2
        """,
        "--json-report",
        json_report,
        needs=("pytest-metadata",),
    ),
    "pytest-metadata": Suite(
        "def test_build(metadata, include_metadata_in_junit_xml): assert metadata['build'] == '12'",
        "--metadata build 12 -v",
        counts(r"metadata: .*'build': '12'"),
    ),
    "pytest-mock": Suite(
        """
        import os
        def test_patched(mocker):
            for name in ("os.getpid", "os.read", "os.write", "time.monotonic", "builtins.open", "socket.socket"):
                mocker.patch(name)
        def test_wrong_call(mocker):
            stub = mocker.stub()
            stub(1)
            stub.assert_called_with(2)
        """,
        "--tb=short -rN",
        counts(r"E +pytest introspection follows"),
    ),
    "pytest-order": Suite(
        """
        import pytest
        ran = []
        @pytest.mark.order(2)
        def test_second(): assert ran
        @pytest.mark.order(1)
        def test_first(): ran.append(1)
        """
    ),
    "pytest-playwright": Suite(
        """
        import pathlib
        def test_cart(output_path):
            pathlib.Path(output_path).mkdir(parents=True)
            pathlib.Path(output_path, "trace.zip").write_text("what went wrong")
            assert False
        """,
        observe=files_in("test-results"),
        files={"test-results/stale/trace.zip": "from an earlier run"},
    ),
    "pytest-qt": Suite(
        """
        from PySide6.QtCore import QTimer, qWarning
        def test_signal(qtbot):
            timer = QTimer()
            with qtbot.waitSignal(timer.timeout, timeout=60_000): timer.start(1)
        def test_logs():
            qWarning("the valve is worn")
            assert False
        """,
        observe=counts("QtWarningMsg: the valve is worn"),
        files={"conftest.py": "import os; os.environ['QT_QPA_PLATFORM'] = 'offscreen'"},
    ),
    "pytest-randomly": Suite(
        """
        import random
        def test_draws():
            with open("draws", "a") as log: print(__name__, random.random(), file=log)
        """,
        "--randomly-seed 7",
        lines_of("draws"),
    ),
    "pytest-repeat": Suite(
        """
        import pytest
        tries = []
        @pytest.mark.repeat(3)
        def test_wears_out():
            tries.append(1)
            assert len(tries) < 3
        """
    ),
    "pytest-reportlog": Suite(PASS_AND_FAIL, "--report-log log.jsonl", logged_reports),
    "pytest-rerunfailures": Suite(
        """
        import pytest
        tries = []
        @pytest.mark.flaky(reruns=2)
        def test_third_time():
            tries.append(1)
            assert len(tries) == 3
        @pytest.mark.flaky(reruns=2, only_rerun="OSError")
        def test_never(): assert False
        """,
        observe=totals,
    ),
    "pytest-socket": Suite(
        """
        import socket
        def test_quiet(): pass
        def test_opens(): socket.socket()
        """,
        "--disable-socket",
    ),
    "pytest-split": Suite(
        PASS_AND_FAIL,
        "--splits 2 --group 1 --splitting-algorithm least_duration --store-durations",
        lambda project, output: sorted(load(project, ".test_durations")),
    ),
    "pytest-sugar": Suite(PASS_AND_FAIL, "--force-sugar", counts(r"― test_fails ―", r"\b2 passed\S*\n", "100%")),
    "pytest-timeout": Suite(
        """
        import pytest, time
        @pytest.mark.timeout(60)
        def test_longer(): time.sleep(0.1)
        @pytest.mark.xfail
        @pytest.mark.timeout(0.2, func_only=True)
        def test_expected(): time.sleep(100)
        """,
        "-o timeout=30",
    ),
    "pytest-xdist": Suite(
        """
        def test_same_run(testrun_uid, worker_id, request):
            assert worker_id == "master" or request.config.workerinput["colour"] == "red"
        """,
        files={"conftest.py": "def pytest_configure_node(node): node.workerinput['colour'] = 'red'"},
    ),
    "syrupy": Suite(
        "def test_page(snapshot): assert snapshot == __name__",
        "--snapshot-update",
        files_in("__snapshots__"),
    ),
}
