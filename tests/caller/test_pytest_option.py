"""`pytest --proctor`, from the command line and from programs that call pytest."""

import json

import pytest
from support import thorough, wait_for

SUITE = """
    import os, pytest

    def test_first(): pass
    def test_skips(): pytest.skip("no device")
    def test_dies(): os._exit(0)
    def test_last(): pass

    @pytest.mark.proctor(retries=1)
    def test_retried():
        if not os.path.exists("died"):
            os.mkdir("died")
            os._exit(1)
"""
HANGS = "import time\ndef test_hangs():\n    open('ready', 'w').close()\n    time.sleep(100)"
MARKED = "import pytest\n@pytest.mark.proctor(timeout=1)\ndef test_marked(): pass"


def test_addopts_supervise_pytest_and_the_conftest_loads_only_there(project):
    conftest = """
        open("loaded", "a").write("x")
        def pytest_addoption(parser): parser.addoption("--env")
    """
    test = "import os\ndef test_a(request): assert (request.config.getoption('env'), os.getenv('A')) == ('dev', 'b')"
    ini = "[pytest]\naddopts = --proctor --proctor-env A=b"
    project.write({"pytest.ini": ini, "conftest.py": conftest, "test_a.py": test, "proctor.toml": "min-ran = 2"})
    result = project.command("pytest", "--env", "dev", "--proctor-json", "out.json").expect(10)
    assert "proctor: no evidence: 1 passed" in result.output
    assert project.read("loaded") == "x"
    assert json.loads(project.read("out.json"))["exit_code"] == 10
    project.proctor("run", "--min-ran", "1", "--", "--env", "dev").expect(0)


@pytest.mark.parametrize("option", ["--no-proctor", "--collect-only"])
def test_it_can_be_taken_back_and_leaves_discovery_alone(project, option):
    project.write(
        {"pytest.ini": "[pytest]\naddopts = --proctor --proctor-timeout 5", "test_a.py": "def test_a(): pass"}
    )
    assert "proctor:" not in project.command("pytest", "-q", option).expect(0).output
    assert not (project.path / ".proctor").exists()


def test_discovery_needs_no_xdist_for_the_workers_in_addopts(project):
    project.write({"pytest.ini": "[pytest]\naddopts = --proctor -n 2 -p no:xdist", "test_a.py": "def test_a(): pass"})
    assert "test_a.py::test_a" in project.command("pytest", "-q", "--collect-only").expect(0).output


def test_an_option_of_proctors_is_not_ignored_in_silence(project):
    assert "without --proctor" in project.command("pytest", "--proctor-timeout=5").expect(4).output


@pytest.mark.parametrize("mode", [[], thorough(["-n", "2"])])
def test_a_plugin_object_gets_each_report_once(project, mode):
    program = """
        import contextlib, io, json, sys, pytest

        class Listener:
            heard = []
            def pytest_addoption(self, parser): parser.addoption("--colour")
            def pytest_configure(self, config): self.heard.append(config.getoption("colour"))
            def pytest_runtest_logreport(self, report):
                if report.when == "call":
                    self.heard.append(f"{report.head_line} {report.outcome}")
            def pytest_sessionfinish(self, exitstatus): self.heard.append(int(exitstatus))
            def pytest_terminal_summary(self, terminalreporter):
                terminalreporter.write_line(f"saw {len(terminalreporter.stats['passed'])} pass")

        with contextlib.redirect_stdout(io.StringIO()) as output:
            status = pytest.main(["--proctor", "--colour", "red", *sys.argv[1:]], plugins=[Listener()])
        print(json.dumps([status, Listener.heard, output.getvalue()]))
    """
    result = project.write({"ide.py": program, "test_a.py": SUITE}).command("python", "ide.py", *mode).expect(0)
    status, (colour, *reports, last), output = json.loads(result.output)
    assert (status, colour, last) == (1, "red", 1)
    assert sorted(reports, key=lambda each: each.split()[0]) == [
        *("test_dies failed", "test_first passed", "test_last passed"),
        *("test_retried rerun", "test_retried passed", "test_skips skipped"),
    ]
    assert "proctor: red" in output
    assert "saw 3 pass" in output


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
@pytest.mark.thorough
def test_a_plugin_object_hears_of_subtests(project):
    program = """
        import pytest
        class Listener:
            def pytest_runtest_logreport(self, report):
                if report.failed: print("heard", report.head_line)
        pytest.main(["--proctor"], plugins=[Listener()])
    """
    test = "def test_a(subtests):\n    with subtests.test('first'): assert False"
    result = project.write({"ide.py": program, "test_a.py": test}).command("python", "ide.py")
    assert "heard test_a [first]" in result.output


@pytest.mark.thorough
def test_addopts_do_no_harm_where_the_tests_interpreter_lacks_proctor(project):
    project.write({"pytest.ini": "[pytest]\naddopts = --proctor", "test_a.py": "def test_a(): pass"})
    project.run("-p", "no:proctor").expect(0)


def test_an_object_that_must_run_beside_the_tests_is_refused(project):
    program = """
        import sys, pytest
        class Judge:
            def pytest_runtest_call(self): assert False
        sys.exit(pytest.main(["--proctor"], plugins=[Judge()]))
    """
    assert "pytest_runtest_call" in project.write({"ide.py": program}).command("python", "ide.py").expect(4).output


def test_a_named_plugin_is_found_on_the_callers_import_path(project):
    program = "import sys, pytest\nsys.path.append('editor')\nsys.exit(pytest.main(['--proctor'], plugins=['adapter']))"
    adapter = "import pytest\n@pytest.fixture\ndef given(): pass"
    project.write({"ide.py": program, "editor/adapter.py": adapter, "test_a.py": "def test_a(given): pass"})
    assert "proctor: green" in project.command("python", "ide.py").expect(0).output


@pytest.mark.needs("signals")
@pytest.mark.parametrize(("number", "status"), [thorough(15, 143), (9, -9)])
def test_stopping_pytest_stops_its_tests(project, number, status):
    process = project.write({"test_a.py": HANGS}).start("pytest", "--proctor")
    project.wait_for("ready")
    process.send_signal(number)
    project.finish(process).expect(status)
    wait_for(lambda: not project.survivors())


@pytest.mark.parametrize(
    "command",
    [
        thorough(["pytest", "--proctor"]),
        ["proctor", "run", "-n", "2"],
        thorough(["proctor", "unittest"]),
        thorough(["proctor", "plan"]),
    ],
)
def test_coverage_run_measures_the_tests(project, command):
    test = "import unittest, lib\nclass T(unittest.TestCase):\n    def test_a(self): lib.used()"
    project.write({"lib.py": "def used():\n    return 1\ndef unused():\n    return 2", "test_a.py": test})
    project.write({"proctor.toml": "[[plan.ci.step]]\nname = 'unit'\nrun = []"})
    output = project.command("coverage", "run", "--branch", "--source=lib", "-m", *command).expect(0).output
    assert "CoverageWarning" not in output
    assert project.command("coverage", "report", "--format=total").expect(0).output == "75\n"


@pytest.mark.parametrize(("args", "times"), [([], 1), thorough(["-n", "2"], 1), thorough(["--proctor"], 0)])
def test_a_mark_that_is_not_enforced_is_said_so_once(project, args, times):
    output = project.write({"test_a.py": MARKED}).command("pytest", *args).expect(0).output
    assert output.count("not enforced") == times


def test_plain_pytest_loads_nothing_more_of_proctor(project):
    test = """
        import sys
        def test_a():
            assert {n for n in sys.modules if "proctor" in n} == {"proctor", "proctor._plugin", "proctor._caller"}
    """
    project.write({"test_a.py": test}).command("pytest").expect(0)
