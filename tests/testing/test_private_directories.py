import os
import signal
import sys
from pathlib import Path

import pytest

from proctor.testing import ProcessCrash, ProcessTimeout, Service, ready, run_process

USES_CACHE = """
    import os, sys
    from proctor.testing import run_process

    def cache():
        argv = [sys.executable, "-S", "-c", "import os; print(os.environ['CACHE'])"]
        path = run_process(argv, private=["CACHE"]).stdout.strip()
        with open("used", "a") as used:
            print(os.environ.get("PYTEST_XDIST_WORKER", "main"), path, file=used)
"""


def current(variable="CACHE"):
    return Path(run_process(["printenv", variable], private=[variable]).stdout.strip())


def used(project):
    return {tuple(line.split()) for line in project.read("used").splitlines()}


@pytest.mark.needs("sh")
def test_warm_after_any_verdict_and_replaced_after_a_crash_or_a_timeout():
    first, other = current(), current("OTHER")
    run_process(["sh", "-c", 'mkdir -p "$CACHE/read-only/inner"; chmod 500 "$CACHE/read-only"; false'], private="CACHE")
    assert current() == first != other
    assert (first / "read-only").exists()
    assert len(str(first)) <= 75
    with pytest.raises(ProcessCrash):
        run_process(["sh", "-c", "kill -ABRT $$"], private=["CACHE"], attempts=1)
    assert not first.exists()
    assert not any((second := current()).iterdir())
    assert current("OTHER") == other
    with pytest.raises(ProcessTimeout):
        run_process(["sleep", "100"], private=["CACHE"], timeout=0.01)
    assert current() != second


@pytest.mark.needs("sh")
def test_a_replaced_directory_stays_while_a_service_uses_it():
    with Service(["sh", "-c", "echo $CACHE; exec sleep 100"], ready=ready.log("/"), private=["CACHE"]) as service:
        theirs = Path(service.tail())
        with pytest.raises(ProcessCrash):
            run_process(["sh", "-c", "kill -ABRT $$"], private=["CACHE"], attempts=1)
        assert theirs.is_dir()
        assert current() != theirs
    assert not theirs.exists()


@pytest.mark.needs("sh")
def test_a_service_that_dies_gets_a_new_directory():
    with Service(["sh", "-c", "echo $CACHE; exec sleep 100"], ready=ready.log("/"), private=["CACHE"]) as service:
        first = service.tail(1)
        service.restart()
        assert service.tail(1) == first
        os.kill(service.pid, signal.SIGKILL)
        service.restart()
        assert service.tail(1) != first


@pytest.mark.parametrize("runner", ["pytest -n 2", "proctor run -n 2"])
def test_each_worker_has_its_own_and_it_is_removed(project, runner):
    tests = "import pytest, uses\n@pytest.mark.parametrize('n', range(8))\ndef test(n): uses.cache()"
    project.write({"uses.py": USES_CACHE, "test_a.py": tests}).command(*runner.split()).expect(0)
    workers, paths = zip(*used(project), strict=True)
    assert len(set(workers)) == len(set(paths)) == len(paths) >= (2 if runner.startswith("pytest") else 1)
    assert not any(map(os.path.exists, paths))


def test_it_stays_warm_across_isolated_tests_and_is_removed_after_a_crash(project):
    tests = "import os, uses\ndef test_a(): uses.cache()\ndef test_b(): uses.cache(); os.abort()"
    project.write({"uses.py": USES_CACHE, "test_a.py": tests}).run("--isolate", "test").expect(1)
    ((_, path),) = used(project)
    assert not os.path.exists(path)


@pytest.mark.needs("sh")
def test_a_killed_workers_directory_goes_with_the_next_run(project):
    project.write({"uses.py": USES_CACHE})
    ours = current()
    project.command(sys.executable, "-c", "import os, uses; uses.cache(); os.kill(os.getpid(), 9)").expect(-9)
    project.command(sys.executable, "-c", "import uses; uses.cache()").expect(0)
    assert not any(os.path.exists(path) for _, path in used(project))
    assert ours.exists()
