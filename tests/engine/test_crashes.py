import pytest
from support import MAIN_MODES, MODES


@pytest.mark.needs("fork")
@MODES
def test_each_way_to_die_is_a_crash_and_the_rest_still_run_once(project, mode):
    project.write({"test_a.py": """
        import ctypes, os, pytest, signal, time
        @pytest.fixture(autouse=True)
        def note(request):
            with open("ran", "a") as log: print(request.node.name, file=log)
        def launch_kernel(): ctypes.string_at(0)
        def test_wrong(): assert 6 * 7 == 41
        def test_segfault():
            print("marker", 6 * 7)
            launch_kernel()
        def test_exit_zero(): os._exit(0)
        def test_killed_with_a_copy_holding_the_descriptors():
            if os.fork() == 0:
                time.sleep(100)
                os._exit(0)
            os.kill(os.getpid(), signal.SIGKILL)
        def test_last(): pass
    """})  # fmt: skip
    result = project.run(*mode).expect(1)
    assert list(result.verdicts.values()) == ["failed", "crashed", "crashed", "crashed", "passed"]
    assert [test["attempts"][0]["signal"] for test in result.summary["tests"][1:4]] == ["SIGSEGV", None, "SIGKILL"]
    assert len(project.read("ran").split()) == len(set(project.read("ran").split())) == 5
    for shown in ("launch_kernel", "marker 42", "assert (6 * 7) == 41", "out-of-memory", "4 failed, 1 passed"):
        assert shown in result.output
    assert not result.incidents("leak")


@MODES
def test_a_module_that_dies_at_import_stops_no_other(project, mode):
    project.write({f"test_{name}.py": "def test_ok(): pass" for name in "ac"})
    project.write({"test_b.py": "import os\nos.abort()\ndef test_ok(): pass"})
    result = project.run(*mode, "test_a.py", "test_b.py::test_ok", "test_c.py").expect(1)
    assert result.verdicts == {"test_a.py::test_ok": "passed", "test_c.py::test_ok": "passed"}
    assert [(each["phase"], each["subject"]) for each in result.incidents()] == [("collect", "test_b.py")]


@pytest.mark.needs("signals")
@pytest.mark.parametrize("fatal_import", [1, 2])
def test_one_kill_during_an_import_costs_an_isolated_module_no_test(project, fatal_import):
    project.write({"test_a.py": f"""
        import os
        with open("imports", "ab", buffering=0) as imports:
            imports.write(b"x")
            if imports.tell() == {fatal_import}:
                os.kill(os.getpid(), 9)
        def test_one(): pass
        def test_two(): pass
    """})  # fmt: skip
    result = project.run("--isolate", "test").expect(1)
    assert list(result.verdicts.values()) == ["passed", "passed"]
    assert [(each["phase"], each["subject"]) for each in result.incidents()] == [("collect", "test_a.py")]


@MAIN_MODES
def test_a_wide_fixture_that_dies_in_teardown_is_blamed_instead_of_the_test(project, mode):
    project.write({"test_a.py": """
        import os, pytest
        @pytest.fixture(scope="module")
        def rig():
            yield
            os.abort()
        def test_one(rig): pass
    """, "test_b.py": "def test_two(): pass"})  # fmt: skip
    result = project.run(*mode).expect(1)
    assert set(result.verdicts.values()) == {"passed"}
    assert [(each["subject"], each["phase"]) for each in result.incidents()] == [("rig", "teardown")]


def test_a_fixture_that_dies_while_changing_its_parameter_costs_no_test(project):
    project.write({"test_a.py": """
        import os, pytest
        @pytest.fixture(scope="module", params=[1, 2])
        def rig(request):
            yield
            if request.param == 1: os.abort()
        def test_one(rig): pass
    """})  # fmt: skip
    assert list(project.run().expect(1).verdicts.values()) == ["passed", "passed"]


def test_a_fixture_that_always_dies_is_given_up(project):
    project.write({"test_a.py": """
        import os, pytest
        @pytest.fixture(scope="session")
        def rig(): os.abort()
        @pytest.mark.parametrize("n", range(20))
        def test_n(n, rig): pass
        def test_free(): pass
    """})  # fmt: skip
    result = project.run().expect(1)
    assert list(result.verdicts.values()) == ["crashed"] * 3 + ["failed"] * 17 + ["passed"]
    assert "not tried again" in result.output


def test_a_fixture_that_only_dies_at_times_is_not_given_up(project):
    project.write({"test_a.py": """
        import os, pytest
        @pytest.fixture(scope="session")
        def rig():
            if not os.path.exists("ready"):
                open("ready", "w").close()
                os.abort()
            os.remove("ready")
        @pytest.mark.parametrize("n", range(6))
        def test_n(n, rig): os.abort()
    """})  # fmt: skip
    assert list(project.run().expect(1).verdicts.values()) == ["crashed"] * 6


@pytest.mark.parametrize(
    ("conftest", "phase"),
    [
        ("import os; os._exit(0)", "startup"),
        ("import sys; sys.exit(0)", "startup"),
        ("import os\ndef pytest_collection_modifyitems(): os._exit(0)", "collect"),
        ("import atexit, os; atexit.register(os.abort)", "shutdown"),
        ("import atexit, os; atexit.register(os._exit, 3)", "shutdown"),
    ],
)
def test_leaving_outside_a_test_is_red(project, conftest, phase):
    result = project.write({"conftest.py": conftest, "test_a.py": "def test_ok(): pass"}).run().expect(1)
    assert [(each["kind"], each["phase"]) for each in result.incidents()] == [("crash", phase)]


@pytest.mark.parametrize(
    "conftest",
    [
        "import atexit, os; atexit.register(os._exit, 0)",
        "def pytest_sessionfinish(session): session.exitstatus = 0",
    ],
)
def test_a_forced_status_hides_no_failure(project, conftest):
    project.write({"conftest.py": conftest, "test_a.py": "def test_wrong(): assert False"}).run().expect(1)


@pytest.mark.parametrize("mode", [[], ["-n", "1"]])
def test_a_hook_that_always_dies_before_one_test_does_not_loop(project, mode):
    project.write({"test_a.py": "def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass", "conftest.py": """
        import os, pytest
        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_protocol(item):
            if item.name == "test_b": os.abort()
            return (yield)
    """})  # fmt: skip
    assert list(project.run(*mode).expect(1).verdicts.values()) == ["passed", "crashed", "passed"]


@MAIN_MODES
def test_a_crash_counts_for_exit_first_and_last_failed(project, mode):
    project.write({"test_a.py": """
        import os, pytest, time
        def test_bad(): os.path.exists("fixed") or os.abort()
        @pytest.mark.parametrize("n", range(100))
        def test_later(n): time.sleep(0.2)
    """})  # fmt: skip
    first = project.run("-x", *mode).expect(1)
    assert first.summary["counts"]["crashed"] == 1 and first.summary["counts"]["not_run"] > 50
    assert project.write({"fixed": ""}).run("--lf", *mode).expect(0).verdicts == {"test_a.py::test_bad": "passed"}


def test_a_successor_spares_the_base_temp_directory_and_the_log_file(project):
    project.write({"test_a.py": """
        import logging, os
        def test_first(tmp_path):
            (tmp_path / "kept").touch()
            logging.warning("before the crash")
        def test_dies(): os.abort()
        def test_last(tmp_path): logging.warning("after the crash")
    """})  # fmt: skip
    project.run("--basetemp", "base", "--log-file", "all.log").expect(1)
    assert list(project.path.glob("base/*/kept"))
    assert "after the crash" in project.read("all.log")
    assert "before the crash" in project.read("all.log") or pytest.version_tuple < (8, 1)  # it has no append mode


def test_a_flood_of_output_is_cut_to_its_end(project):
    project.write({"test_a.py": """
        import os
        def test_floods():
            for _ in range(50): os.write(1, b"x" * 1_000_000)
            os.write(1, b"the last words")
            os.abort()
    """})  # fmt: skip
    result = project.run().expect(1)
    assert "the last words" in result.output and len(result.output) < 200_000


@pytest.mark.needs("sh")
def test_killing_the_keeper_ends_its_tree_and_the_run_goes_on(project):
    project.write({"test_a.py": """
        import os, signal, subprocess, time
        def test_parricide():
            subprocess.Popen(["sleep", "100"], start_new_session=True)
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(100)
        def test_after(): pass
    """})  # fmt: skip
    assert list(project.run().expect(1).verdicts.values()) == ["crashed", "passed"]


@pytest.mark.needs("sh")
def test_a_child_that_dies_of_a_signal_is_named_and_retried_as_a_crash(project):
    project.write({"linker": "#!/bin/sh\n[ -e tried ] || { touch tried; kill -BUS $$; }", "test_a.py": """
        import subprocess
        def test_links(): subprocess.run(["./linker"], check=True)
        def test_refused(): subprocess.run(["false"], check=True)
    """})  # fmt: skip
    result = project.run("--retries", "1").expect(1)
    assert [[each["verdict"] for each in test["attempts"]] for test in result.summary["tests"]] == [
        ["failed", "passed"],
        ["failed"],
    ]
    assert [each["detail"] for each in result.incidents()] == ["its child ./linker died of SIGBUS"]
