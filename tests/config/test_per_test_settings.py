"""Overrides, quarantine, counted locks and memory limits, in real runs."""

import pytest
from support import thorough

QUARANTINED = """
    import os, subprocess, time

    def test_q_fails(): assert False
    def test_q_hangs(): time.sleep(100)
    def test_q_dies(): os._exit(3)
    def test_q_leaks(): subprocess.Popen(["sleep", "100"])
    def test_released(): pass
"""


@pytest.mark.needs("sh")
@pytest.mark.parametrize("mode", [[], thorough(["-n", "2"]), thorough(["--isolate", "test"])])
def test_quarantined_tests_keep_their_verdicts_and_decide_nothing(project, mode):
    settings = """
        leaks = "fail"
        override = [
            { match = "*::test_q_*", quarantine = "ticket 412" },
            { match = "*_hangs", timeout = 0.5 },
            { match = "*::test_released", quarantine = "ticket 9", until = 2020-01-01 },
            { match = "gone/*", retries = 1 },
        ]
    """
    result = project.write({"proctor.toml": settings, "test_a.py": QUARANTINED}).run("-x", *mode).expect(0)
    quarantined = [test["verdict"] for test in result.summary["tests"] if test.get("quarantined") == "ticket 412"]
    assert quarantined == ["failed", "timeout", "crashed", "passed"]
    assert len(result.junit.findall(".//skipped")) == 3
    assert "ended on 2020-01-01" in result.output
    assert "the override for gone/* matches no test" in result.output


def test_overrides_serve_unittest_and_subtests_keep_their_parameters(project):
    settings = 'override = [{ match = "*.test_parts", quarantine = "ticket 412" }, { match = "gone.*", alone = true }]'
    suite = """
        import unittest

        class T(unittest.TestCase):
            def test_sound(self): pass
            def test_parts(self):
                for size in (1, 2):
                    with self.subTest(size=size): self.fail()
    """
    result = project.write({"proctor.toml": settings, "test_a.py": suite}).run("-f", command="unittest").expect(0)
    assert result.verdicts == {"test_a.T.test_parts": "failed", "test_a.T.test_sound": "passed"}
    assert result.summary["tests"][0]["attempts"][0]["message"].startswith("(size=1) AssertionError")
    assert "the override for gone.* matches no test" in result.output


def test_a_lock_with_two_places_admits_two_tests_and_never_three(project):
    settings = 'locks = { database = 2 }\noverride = [{ match = "*", lock = "database" }]'
    suite = """
        import os, time, pytest

        @pytest.mark.parametrize("n", range(5))
        def test_uses(n):
            os.makedirs(f"inside/{n}")
            while not os.path.exists("met") and len(os.listdir("inside")) < 2: time.sleep(0.01)
            open("met", "w").close()
            time.sleep(0.1)
            assert len(os.listdir("inside")) <= 2
            os.rmdir(f"inside/{n}")
    """
    project.write({"proctor.toml": settings, "test_a.py": suite}).run("-n", "3", "--timeout", "60").expect(0)


@pytest.mark.needs("sh")
@pytest.mark.parametrize("mode", [[], thorough(["-n", "2"])])
def test_a_retry_waits_and_an_allowed_process_is_no_leak(project, mode):
    suite = """
        import os, subprocess

        def test_starts_a_daemon(): subprocess.Popen(["sleep", "77"])
        def test_dies_once():
            if not os.path.exists("died"):
                os.mkdir("died")
                os._exit(3)
    """
    options = ["--retries", "1", "--retry-delay", "1.5s", "--leaks", "fail", "--allow-leak", "sleep 7+"]
    result = project.write({"test_a.py": suite}).run(*options, *mode).expect(0)
    first, second = result.summary["tests"][1]["attempts"]
    assert second["start"] - first["start"] >= 1.5
    assert result.incidents("leak") == []


def test_memory_is_limited_and_laid_on_the_tests_that_took_it(project):
    suite = """
        import subprocess, sys, time, pytest
        KEPT = []

        @pytest.mark.proctor(max_memory="150 MiB")
        def test_child_grows():
            subprocess.run([sys.executable, "-c", "import time; block = b'x' * (200 << 20); time.sleep(100)"])

        @pytest.fixture
        def slow(): time.sleep(0.1)

        @pytest.mark.parametrize("n", range(3))
        def test_keeps(n): KEPT.append(b"x" * (10 << 20))
        def test_innocent(slow): pass
    """
    result = project.write({"test_a.py": suite}).run("--timings").expect(1)
    (incident,) = result.incidents("memory")
    assert "import time; block" in incident["detail"]
    assert result.verdicts["test_a.py::test_child_grows"] == "crashed"
    assert all(test["attempts"][0]["memory"] > 10 << 20 for test in result.summary["tests"])
    growth = result.output.partition("from test to test")[2]
    assert "test_keeps" in growth
    assert "test_innocent" not in growth
    assert " slow\n" in result.output.partition("slowest fixtures")[2]
