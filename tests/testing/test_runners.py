"""Services under pytest, xdist, unittest and proctor."""

import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

HELPERS = """
    import os, pathlib, sys, http.client
    from proctor.testing import Service, ready

    def web(**options):
        return Service([sys.executable, "-S", "web.py", "{port}"], ready=ready.log("listening"), **options)

    def watched():
        return web(health=ready.http("/health"), health_interval=60, unhealthy_after=1.5, restarts=2)

    def ask(service, path):
        connection = http.client.HTTPConnection("127.0.0.1", service.port)
        connection.request("GET", "/" + path)
        return int(connection.getresponse().read())

    def sicken(service):
        pathlib.Path(f"sick-{service.pid}").touch()
"""

FAILURES = """
    import os, pytest
    from helpers import ask, web

    @pytest.fixture(scope="session")
    def shared():
        with web(name="shared") as service:
            yield service

    @pytest.fixture
    def own():
        with web(name="own") as service:
            yield service

    @pytest.fixture
    def bad_setup(own):
        assert not ask(own, "setup".upper())

    @pytest.fixture
    def bad_teardown(own):
        yield
        assert not ask(own, "teardown".upper())

    def test_body():
        with web(name="inline") as service:
            assert not ask(service, "body".upper())

    def test_unrelated():
        assert False

    def test_setup(bad_setup): pass

    def test_teardown(bad_teardown): pass

    def test_death(shared):
        ask(shared, "session".upper())
        os.kill(shared.pid, 9)
        ask(shared, "again")
"""

WEDGING = """
    import os, pytest
    from helpers import ask, sicken, watched

    @pytest.fixture(scope="module")
    def server():
        with watched() as service:
            yield service

    def test_wedges(server):
        sicken(server)

    def test_kills(server):
        assert not os.path.exists(f"sick-{ask(server, '')}")
        os.kill(server.pid, 9)

    def test_next(server):
        assert ask(server, "") == server.pid
"""

UNITTEST = """
    import os, unittest
    from helpers import ask, sicken, watched, web

    class A(unittest.TestCase):
        def test_body(self):
            with web() as service:
                self.assertFalse(ask(service, "body".upper()))

    class B(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            cls.server = watched().start()
            cls.addClassCleanup(cls.server.stop)

        def test_1_subtest(self):
            with self.subTest():
                self.assertFalse(ask(self.server, "class".upper()))

        def test_2_wedges(self):
            sicken(self.server)

        def test_3_next(self):
            self.assertFalse(os.path.exists(f"sick-{ask(self.server, '')}"))
"""


@pytest.fixture
def suite(web_project):
    return lambda tests: web_project.write({"helpers.py": HELPERS, "test_a.py": tests})


def journal(project):
    (path,) = project.path.glob(".proctor/runs/*/journal*")
    events = map(json.loads, path.read_text().splitlines())
    return [(event["what"], event["facts"]) for event in events if event["event"] == "Observed"]


@pytest.mark.needs("signals", "kernel figures")
@pytest.mark.parametrize("runner", ["pytest", "pytest -n 1", "pytest -p no:proctor", "proctor run -n 1"])
def test_the_tail_reaches_each_failure(suite, runner):
    project = suite(FAILURES)
    result = project.command(*runner.split(), "--junitxml", "junit.xml", "--show-capture=no").expect(1)
    cases = ElementTree.fromstring(project.read("junit.xml")).iter("testcase")
    texts = {case.get("name"): "".join(case.itertext()) for case in cases}
    for name, path in [("body", "BODY"), ("setup", "SETUP"), ("teardown", "TEARDOWN"), ("death", "SESSION")]:
        assert f"asked for /{path}" in texts[f"test_{name}"]
        assert f"asked for /{path}" in result.output
    assert "shared died of SIGKILL" in texts["test_death"]
    assert "listening" not in texts["test_unrelated"]
    assert not project.survivors()
    if runner.startswith("pytest"):
        assert "asked for /BODY" in Path(re.search(r"the end of (.*):", texts["test_body"])[1]).read_text()


@pytest.mark.needs("signals", "kernel figures")
def test_the_test_that_wedges_a_service_fails_and_the_next_one_waits(suite):
    output = suite(WEDGING).command("pytest", "-rA").expect(1).output
    assert "ERROR test_a.py::test_wedges - proctor.testing.ServiceError: service web.py stayed unhealthy" in output
    assert "CrashWarning: service web.py died of SIGKILL" in output
    assert "3 passed, 1 warning, 1 error" in output


@pytest.mark.parametrize("runner", ["python -m unittest", "proctor unittest"])
def test_under_unittest(suite, runner):
    output = suite(UNITTEST).command(*runner.split()).expect(1).output
    assert "asked for /BODY" in output
    assert "asked for /CLASS" in output
    assert "ERROR: test_2_wedges" in output
    assert "stayed unhealthy" in output
    assert "FAILED (failures=2, errors=1)" in output


def test_without_a_runner_the_tail_joins_the_exception(suite):
    program = """
        from helpers import ask, web
        try:
            with web() as service:
                assert not ask(service, "script".upper())
        except AssertionError as error:
            print(*error.__notes__)
    """
    assert "asked for /SCRIPT" in suite(program).command(sys.executable, "test_a.py").expect(0).output


@pytest.mark.needs("sh")
def test_under_gevent_other_greenlets_go_on(suite):
    pytest.importorskip("gevent")
    program = """
        from gevent import monkey; monkey.patch_all()
        import gevent, os, pathlib, warnings
        from helpers import ask, watched
        from proctor.testing import ProcessTimeout, run_process, wait_until

        gevent.spawn_later(0.1, pathlib.Path("one").touch)
        waiter = "until [ -e one ]; do sleep 0.01; done; cat"
        assert run_process(["sh", "-c", waiter], input="in", timeout=60).stdout == "in"
        try:
            run_process(["sleep", "100"], timeout=0.1)
        except ProcessTimeout:
            print("timed out")
        gevent.spawn_later(0.1, pathlib.Path("two").touch)
        wait_until(pathlib.Path("two").exists, timeout=60)
        with watched() as service:
            os.kill(old := service.pid, 9)
            service.wait_ready()
            assert ask(service, "") != old
    """
    assert suite(program).command(sys.executable, "test_a.py").expect(0).output == "timed out\n"


def test_a_suite_without_services_gets_no_hook_for_each_test(project):
    tests = """
        import sys, pytest

        @pytest.mark.proctor(timeout=60)
        def test_it(pytestconfig):
            assert "proctor.testing" not in sys.modules
            manager = pytestconfig.pluginmanager
            hooks = manager.get_hookcallers(manager.get_plugin("proctor"))
            assert not [hook.name for hook in hooks if hook.name.startswith("pytest_runtest")]
    """
    project.write({"test_a.py": tests}).command("pytest", "--strict-markers").expect(0)


@pytest.mark.needs("sh", "kernel figures")
def test_under_proctor_it_all_joins_the_record(suite):
    tests = """
        import os, pytest
        from helpers import web
        from proctor.testing import run_process, span

        @pytest.fixture(scope="module")
        def server():
            with web(restarts=1) as service:
                yield service

        def test_child():
            with span("install"):
                run_process(["sh", "-c", "[ -e once ] || { touch once; kill -SEGV $$; }"])

        def test_kills(server):
            os.kill(server.pid, 9)

        def test_restarts(server):
            server.restart()

        def test_last(server):
            server.wait_ready()
    """
    project = suite(tests)
    result = project.run("--leaks", "fail").expect(0)
    incidents = [(each["kind"], each["subject"]) for each in result.incidents()]
    assert incidents == [("crash", "test_a.py::test_child"), ("crash", "test_a.py::test_kills")]
    events = journal(project)
    assert {"process", "retry", "restart", "span", "service-up", "service-down"} <= {what for what, _ in events}
    assert [facts["name"] for what, facts in events if what == "span"] == ["install"]


def test_under_proctor_the_tail_reaches_a_timeout(suite):
    tests = """
        import pytest, time
        from helpers import ask, web

        @pytest.mark.proctor(timeout=4)
        def test_hangs():
            with web() as service:
                ask(service, "hang".upper())
                time.sleep(100)
    """
    result = suite(tests).run().expect(1)
    assert result.verdicts == {"test_a.py::test_hangs": "timeout"}
    assert "asked for /HANG" in result.output


def test_under_proctor_a_factory_fixtures_service_is_no_leak(suite):
    tests = """
        import contextlib, pytest
        from helpers import ask, web

        @pytest.fixture(scope="module")
        def start():
            with contextlib.ExitStack() as stack:
                yield lambda: stack.enter_context(web())

        started = []

        def test_starts(start):
            started.append(start())

        def test_still_there(start):
            assert ask(started[0], "")
    """
    assert not suite(tests).run("--leaks", "fail").expect(0).incidents()
