import json
import shutil

import pytest
from support import thorough

MEETING = """
    import os, pytest, time
    @pytest.fixture(scope="session", autouse=True)
    def everyone():
        os.makedirs(f"room/{os.getpid()}")
        end = time.monotonic() + 100
        while len(os.listdir("room")) < 2:
            assert time.monotonic() < end
            time.sleep(0.01)
    @pytest.fixture(autouse=True)
    def note(request, worker_id):
        with open("ran", "a") as log: print(request.node.nodeid, worker_id, file=log)
        time.sleep(0.02)
"""


def ran(project):
    rows = [line.split() for line in project.read("ran").splitlines()]
    assert len(rows) == len(dict(rows)), "a test ran twice"
    return dict(rows)


@pytest.mark.parametrize(
    ("dist", "unit"),
    [
        ("loadfile", lambda name: name.partition("::")[0]),
        ("loadscope", lambda name: name.rpartition("::")[0]),
        ("loadgroup", lambda name: "Grouped" in name or name),
    ],
)
def test_what_belongs_together_stays_in_one_worker(project, dist, unit):
    body = """
        import pytest
        @pytest.mark.parametrize("n", range(4))
        def test_free(n): pass
        @pytest.mark.xdist_group("db")
        class TestGrouped:
            @pytest.mark.parametrize("n", range(4))
            def test_n(self, n): pass
    """
    project.write({f"test_{name}.py": body for name in "abc"})
    project.write({"conftest.py": MEETING, "pytest.ini": f"[pytest]\naddopts = -n 2 --dist {dist}"})
    result = project.run().expect(0)
    places = {(unit(name), worker) for name, worker in ran(project).items()}
    assert len(places) == len(dict(places)) and {worker for _, worker in places} == {"gw0", "gw1"}
    assert ran(project) == {test["id"]: test["attempts"][0]["worker"] for test in result.summary["tests"]}


def test_workers_and_conftests_see_what_they_would_under_xdist(project):
    project.write({"conftest.py": """
        import os, pathlib
        def pytest_configure(config):
            if not hasattr(config, "workerinput"): os.environ["FROM_LEAD"] = str(config.option.numprocesses)
        def pytest_configure_node(node): node.workerinput["port"] = 7
        def pytest_testnodedown(node): pathlib.Path(node.gateway.id).write_bytes(node.workeroutput["said"])
        def pytest_sessionfinish(session): getattr(session.config, "workeroutput", {})["said"] = b"bye"
    """, "test_a.py": """
        import os
        WORKER = os.environ["PYTEST_XDIST_WORKER"]
        def test_a(request, worker_id, testrun_uid, tmp_path_factory):
            assert (worker_id, testrun_uid) == (WORKER, os.environ["PYTEST_XDIST_TESTRUNUID"])
            assert (request.config.workerinput["port"], os.environ["FROM_LEAD"]) == (7, "2")
            assert tmp_path_factory.getbasetemp().name == f"popen-{worker_id}"
    """})  # fmt: skip
    project.run("-n", "2").expect(0)
    assert project.read("gw0") == project.read("gw1") == "bye"


@pytest.mark.parametrize("option", ["--tx popen", "--looponfail", "--dist each -n 2"])
def test_what_is_not_offered_is_refused_in_addopts_too(project, option):
    result = project.write({"pytest.ini": f"[pytest]\naddopts = {option}"}).run().expect(4)
    assert f"does not offer xdist's {option.split()[0]}" in result.output


def test_tests_queued_behind_a_slow_one_move_to_an_idle_worker(project):
    project.write({"test_a.py": """
        import os, pytest, time
        @pytest.mark.parametrize("n", range(400))
        def test_n(n):
            os.makedirs(f"done/{n}")
            end = time.monotonic() + 60
            while n == 30 and len(os.listdir("done")) < 400:
                assert time.monotonic() < end
                time.sleep(0.01)
    """})  # fmt: skip
    project.run("-n", "2").expect(0)


def test_the_longest_tests_of_the_last_run_start_first(project):
    project.write({"conftest.py": MEETING, "test_a.py": """
        import pytest, time
        @pytest.mark.parametrize("n", range(10))
        def test_quick(n): pass
        def test_slow(): time.sleep(3)
    """})  # fmt: skip
    project.run("-n", "2").expect(0)
    assert list(ran(project)).index("test_a.py::test_slow") > 2
    (project.path / "ran").unlink()
    shutil.rmtree(project.path / "room")
    project.run("-n", "2").expect(0)
    assert "test_a.py::test_slow" in list(ran(project))[:2]


def test_ids_that_differ_between_workers_still_run_once(project):
    project.write({"conftest.py": MEETING, "test_a.py": """
        import pytest, random, uuid
        TOKENS = [uuid.uuid4().hex for _ in range(8)]
        @pytest.mark.parametrize("token", TOKENS)
        def test_random(token): open(f"position-{TOKENS.index(token)}", "x").close()
        @pytest.mark.parametrize("n", random.SystemRandom().sample(range(8), 8))
        def test_shuffled(n): open(f"value-{n}", "x").close()
    """})  # fmt: skip
    assert project.run("-n", "2").expect(0).summary["counts"]["passed"] == 16


def test_a_test_that_only_one_worker_collects_is_never_silently_dropped(project):
    project.write({"test_a.py": """
        import os
        def test_common(): pass
        globals()["test_of_" + os.environ["PYTEST_XDIST_WORKER"]] = lambda: None
    """})  # fmt: skip
    result = project.run("-n", "2").expect(10)
    assert len(result.verdicts) == 3 and "collected different tests" in result.output


@pytest.mark.parametrize("how", ["os.abort()", "time.sleep(100)"])
def test_a_worker_lost_between_tests_is_replaced_and_no_test_is_blamed(project, how):
    project.write({"conftest.py": f"""
        import os, pytest, time
        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_protocol(item):
            result = yield
            if item.name == "test_n[5]": {how}
            return result
    """, "test_a.py": """
        import pytest
        @pytest.mark.parametrize("n", range(30))
        def test_n(n): open(str(n), "x").close()
    """})  # fmt: skip
    result = project.run("-n", "2", "--timeout", "3").expect(1)
    assert set(result.verdicts.values()) == {"passed"} and [each["phase"] for each in result.incidents()] == ["run"]


@pytest.mark.parametrize(("bad_starts", "status"), [(2, 0), (99, 1)])
@pytest.mark.parametrize("how", ["os._exit(70)", thorough("raise OSError")])
def test_a_worker_that_fails_to_start_is_retried_a_few_times(project, bad_starts, status, how):
    project.write({"test_a.py": "def test_a(): pass", "conftest.py": f"""
        import os
        def pytest_configure():
            if os.environ.get("PYTEST_XDIST_WORKER") == "gw1":
                with open("starts", "a") as log: log.write("x")
                if os.path.getsize("starts") <= {bad_starts}:
                    os.write(2, b"driver-%d-missing" % 42)
                    {how}
    """})  # fmt: skip
    result = project.run("-n", "2").expect(status)
    assert len(project.read("starts")) == min(bad_starts + 1, 5) and "driver-42-missing" in result.output
    assert result.verdicts == {"test_a.py::test_a": "passed"}


def test_the_workers_finish_when_the_lead_dies(project):
    project.write({"test_a.py": """
        import os, pytest, time
        @pytest.mark.parametrize("n", range(12))
        def test_n(n):
            time.sleep(0.05)
            assert n != 9, "wrong-9"
            n != 7 or os.abort()
    """, "conftest.py": """
        import os
        def pytest_runtest_logreport():
            "PYTEST_XDIST_WORKER" in os.environ or os.abort()
    """})  # fmt: skip
    result = project.run("-n", "2").expect(1)
    assert [result.summary["counts"][each] for each in ("passed", "failed", "crashed")] == [10, 1, 1]
    assert "wrong-9" in result.output


@pytest.mark.parametrize("mode", [[], ["--dist", "loadfile"], ["--isolate", "module"]])
def test_locks_and_alone_hold_from_setup_to_teardown(project, mode):
    body = """
        import pytest
        @pytest.mark.parametrize("n", range(3))
        def test_free(n): pass
        @pytest.mark.proctor(lock="db")
        @pytest.mark.parametrize("n", range(3))
        def test_db(n): pass
        @pytest.mark.proctor(lock=["port", "db"])
        def test_both(): pass
        @pytest.mark.proctor(alone=True)
        def test_alone(): pass
    """
    project.write({f"test_{name}.py": body for name in "abc"} | {"conftest.py": """
        import json, pytest, time
        @pytest.fixture(autouse=True)
        def span(request):
            start = time.monotonic()
            yield
            time.sleep(0.1)
            with open("spans", "a") as log:
                print(json.dumps([request.node.originalname, start, time.monotonic()]), file=log)
    """})  # fmt: skip
    project.run("-n", "3", *mode).expect(0)
    spans = [json.loads(line) for line in project.read("spans").splitlines()]
    pairs = {(a[0], b[0]) for a in spans for b in spans if a is not b and a[1] < b[2] and b[1] < a[2]}
    assert len(spans) == 24 and all("test_free" in pair and "test_alone" not in pair for pair in pairs), pairs


def test_private_directories_are_each_workers_own_and_new_after_a_death(project):
    project.write({"conftest.py": MEETING, "test_a.py": """
        import os, pathlib, pytest
        @pytest.mark.parametrize("n", range(12))
        def test_n(n):
            cache = pathlib.Path(os.environ["CACHE"])
            (cache / str(os.getpid())).touch()
            with open("caches", "a") as log: print(cache, file=log)
            assert os.listdir(cache) == [str(os.getpid())] and len(str(cache)) <= 75
            n != 3 or os.abort()
    """})  # fmt: skip
    assert project.run("-n", "2", "--private", "CACHE").expect(1).summary["counts"]["passed"] == 11
    caches = set(project.read("caches").split())
    assert len(caches) >= 2 and not any((project.path / each).exists() for each in caches)
