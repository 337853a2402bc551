"""SIGKILL at seeded random moments never gives a false green, a lost test or a survivor."""

import collections
import json
import os
import random
import signal
import time

import pytest
from support import thorough, wait_for

from proctor._os import processes

SUITE = """
    import os, pytest, subprocess, time
    @pytest.fixture(scope="module")
    def server():
        with subprocess.Popen(["sleep", "100"], start_new_session=True) as server:
            yield
            server.kill()
    @pytest.mark.parametrize("n", range({tests}))
    def test_n(n, server, request):
        with open("begun", "a") as log: print(request.node.nodeid, file=log)
        time.sleep({pause})
        with open("ended", "a") as log: print(request.node.nodeid, file=log)
"""


def lines(project, name):
    return project.read(name).splitlines() if (project.path / name).exists() else []


@pytest.mark.needs("sh")
@pytest.mark.parametrize("seed", [*range(8), *map(thorough, range(8, 32))])
def test_any_process_of_a_run_may_be_killed(project, seed):
    chance = random.Random(seed)
    project.write({f"test_{name}.py": SUITE.format(tests=5, pause=0.02) for name in "ab"})
    mode = [[], ["-n", "2"], ["--isolate", "module"], ["--isolate", "test", "-n", "2"]][seed % 4]
    process = project.start("proctor", "run", "--json", "out.json", *mode)
    progress = chance.randrange(11)
    wait_for(lambda: len(lines(project, "begun")) >= progress or process.poll() is not None)
    time.sleep(chance.random() * (0.05 if progress else 0.6))
    if supervisor := process.poll() is None and processes.find(process.pid):
        processes.kill(chance.choice([supervisor, *processes.descendants(process.pid)]))
    result = project.finish(process)
    wait_for(lambda: not project.survivors())
    assert result.status in (0, 1, -signal.SIGKILL) and "Traceback" not in result.output, result.output
    if result.status >= 0:
        summary = json.loads(project.read("out.json"))
        passed = [test["id"] for test in summary["tests"] if test["verdict"] == "passed"]
        assert set(passed) <= set(lines(project, "ended")) and (result.status or len(passed) == 10)


@pytest.mark.needs("sh", "template")
@pytest.mark.thorough
def test_two_hundred_killed_workers_lose_no_test_and_run_none_twice(project):
    """Workers are forked for each module, which makes so many deaths quick enough.

    Of a module's workers, no two in a row die before their first test is over: that would rightly cost it tests.
    """
    chance, killed = random.Random(1), set()
    project.write(
        {
            f"test_{name}.py": SUITE.format(tests=120, pause="0 if os.path.exists('calm') else 0.1")
            for name in "abcdefghijkl"
        }
    )
    project.write({"conftest.py": """
        import os
        def touch(name): open(name, "w").close()
        def pytest_collectstart(collector):
            if os.path.exists(flag := f"progress-{collector.nodeid}"):
                os.remove(flag)
                touch(f"worker-{os.getpid()}")
        def pytest_runtest_logfinish(nodeid):
            if "PYTEST_XDIST_WORKER" in os.environ:
                touch(f"progress-{nodeid.partition('::')[0]}")
                touch(f"worker-{os.getpid()}")
    """})  # fmt: skip

    def rampage(process):
        while len(killed) < 200 and process.poll() is None:
            time.sleep(chance.random() * 0.03)
            names = set(os.listdir(project.path))
            workers = [each for each in processes.descendants(process.pid) if f"worker-{each.pid}" in names]
            if lines(project, "begun") and (workers := [each for each in workers if each.identity not in killed]):
                killed.add((victim := chance.choice(workers)).identity)
                processes.kill(victim)
        project.write({"calm": ""})

    result = project.run("-n", "2", "--isolate", "module", "-q", "--tb=no", during=rampage).expect(1)
    tests = result.summary["tests"]
    assert len(killed) == 200 and len(tests) == len(result.verdicts) == 1440
    assert all(len(test["attempts"]) == 1 and test["verdict"] in ("passed", "crashed") for test in tests)
    assert max(collections.Counter(lines(project, "begun")).values()) == 1
    assert {test["id"] for test in tests if test["verdict"] == "passed"} <= set(lines(project, "ended"))


@pytest.mark.needs("signals")
def test_a_keeper_that_is_stopped_as_it_is_born_holds_up_no_clock(project):
    def stop_the_first_child(process):
        while not (children := processes.descendants(process.pid)):
            assert process.poll() is None
        processes.freeze(children[0])

    project.write({"test_a.py": "def test_a(): pass"})
    result = project.run("--startup-timeout", "2", "--shutdown-timeout", "2", during=stop_the_first_child)
    assert result.status in (0, 1)


@pytest.mark.needs("signals", "template")
@pytest.mark.thorough
def test_a_template_that_is_stopped_is_replaced(project):
    project.write({"test_b.py": "def test_b(): pass", "test_a.py": """
        import os, signal
        from proctor._os import processes
        def test_a(): os.kill(processes.find(os.getppid()).parent, signal.SIGSTOP)
    """})  # fmt: skip
    result = project.run("--isolate", "module", "--startup-timeout", "5").expect(0)
    assert [each["phase"] for each in result.incidents("timeout")] == ["startup"]
