"""xdist's options and hooks, which proctor serves itself."""

import json

import pytest

NOTE = """
    import json
    def note(*what):
        with open("notes", "a") as notes: print(json.dumps(what), file=notes)
"""


def notes(project, kind):
    return [each[1:] for each in map(json.loads, project.read("notes").splitlines()) if each[0] == kind]


def test_the_controllers_hooks_are_called(project):
    project.write({"notes.py": NOTE, "conftest.py": """
        import os
        from notes import note
        def pytest_configure(config):
            if not hasattr(config, "workerinput"): del os.environ["DATABASE_URL"]
        def pytest_xdist_auto_num_workers(): return 2
        def pytest_xdist_setupnodes(config, specs):
            note("controller", config.pluginmanager.hasplugin("dsession"))
            for spec in specs: spec.env["SEAT"] = spec.id.upper()
        def pytest_xdist_newgateway(gateway): note("gateway", gateway.id)
        def pytest_testnodedown(node, error): note("down", bool(error))
        def pytest_handlecrashitem(crashitem, report, sched):
            sched.mark_test_pending(crashitem)
            report.outcome = "rerun"
        def pytest_report_teststatus(report):
            if report.outcome == "rerun": return "rerun", "R", "RERUN"
    """, "test_a.py": """
        import os
        def test_surroundings(worker_id, testrun_uid):
            assert (os.environ["SEAT"], testrun_uid, os.environ.get("DATABASE_URL")) == (worker_id.upper(), "u1", None)
        def test_dies_once():
            if not os.path.exists("died"):
                open("died", "w").close()
                os._exit(3)
    """})  # fmt: skip
    result = project.run("-n", "auto", "--testrunuid", "u1", env={"DATABASE_URL": "production"}).expect(0)
    assert [test["flaky"] for test in result.summary["tests"]] == [False, True]
    assert notes(project, "controller") == [[True]]
    assert {name for (name,) in notes(project, "gateway")} == {"gw0", "gw1"}
    assert notes(project, "down").count([True]) == 1


def test_a_suites_own_scheduler_is_obeyed_and_sees_the_groups(project):
    project.write({"conftest.py": """
        from xdist.scheduler import LoadGroupScheduling
        class ByDatabase(LoadGroupScheduling):
            def _split_scope(self, nodeid): return "db" if "test_db" in nodeid else super()._split_scope(nodeid)
        def pytest_xdist_make_scheduler(config, log): return ByDatabase(config, log)
    """} | {f"test_{name}.py": """
        import pytest
        def test_db(): pass
        @pytest.mark.xdist_group("queue")
        def test_queue(): pass
    """ for name in "abc"})  # fmt: skip
    tests = project.run("-n", "2", "--dist", "loadgroup").expect(0).summary["tests"]
    places = {(test["id"].partition("::")[2], test["attempts"][0]["worker"]) for test in tests}
    assert len(places) == 2


def test_no_worker_is_replaced_past_the_limit(project):
    project.write(
        {"test_a.py": "import os, pytest\n@pytest.mark.parametrize('n', range(6))\ndef test_n(n): os._exit(3)"}
    )
    counts = project.run("-n", "1", "--max-worker-restart", "1").expect(1).summary["counts"]
    assert (counts["crashed"], counts["not_run"]) == (2, 4)


@pytest.mark.thorough
def test_ramp_spreads_the_first_tests(project):
    project.write({f"test_{name}.py": "import time\ndef test_x(): time.sleep(4)" for name in "ab"})
    _, second = sorted(test["attempts"][0]["start"] for test in project.run("-n", "2", "--ramp", "4").summary["tests"])
    assert second >= 2


@pytest.mark.parametrize("mode", [["--isolate", "test"], pytest.param([], marks=pytest.mark.thorough)], ids=str)
def test_the_session_timeout_is_for_the_whole_run(project, mode):
    project.write({"pytest.ini": "[pytest]\nsession_timeout = 1", "test_a.py": """
        import pytest, time
        @pytest.mark.parametrize("n", range(8))
        def test_slow(n): time.sleep(0.4)
    """})  # fmt: skip
    result = project.run(*mode).expect(1)
    assert result.summary["counts"]["not_run"] >= 4
    assert "session-timeout" in result.output


def test_a_remote_module_is_refused(project):
    project.write({"conftest.py": "def pytest_xdist_getremotemodule(): pass", "test_a.py": "def test_a(): pass"})
    assert "put the workers' code in a plugin" in project.run("-n", "2").expect(4).output


@pytest.mark.thorough
def test_a_warning_after_a_workers_session_fails_no_run_that_xdist_would_pass(project):
    project.write({"test_a.py": "def test_a(): pass", "conftest.py": """
        import warnings
        def pytest_unconfigure(config): hasattr(config, "workerinput") and warnings.warn("a valve is worn")
    """})  # fmt: skip
    assert "a valve is worn" in project.run("-n", "1", "-W", "error").expect(0).output
    project.run("--isolate", "module", "-W", "error").expect(1)
