import shutil
import sys
import tempfile

import pytest
from support import REPOSITORY, wait_for

from proctor.testing import CleanupWarning, cleanup


def python(code):
    return [sys.executable, "-S", "-c", code]


def test_it_runs_once_at_the_end_with_the_surroundings_of_the_start(here, monkeypatch):
    monkeypatch.setenv("NAME", "first")
    (here / "inner").mkdir()
    with pytest.raises(KeyError), cleanup(python("import os; open('trail', 'a').write(os.environ['NAME'])")):
        monkeypatch.setenv("NAME", "second")
        monkeypatch.chdir("inner")
        assert not (here / "trail").exists()
        raise KeyError
    assert (here / "trail").read_text() == "first"


@pytest.mark.parametrize(
    ("argv", "timeout", "words"),
    [
        (python("raise SystemExit('no such container')"), 60, "exited with status 1: no such container"),
        (python("import time; time.sleep(100)"), 0.1, "did not end within 0.1s"),
        (["no-such-program"], 60, "could not be started"),
    ],
)
def test_one_that_fails_is_a_warning(argv, timeout, words):
    with pytest.warns(CleanupWarning, match=words), cleanup(argv, timeout=timeout):
        pass


@pytest.mark.parametrize(("argv", "timeout"), [("docker rm x", 60), ([], 60), (["true"], 0), (["true"], "1m")])
def test_bad_arguments_are_refused_before_the_block(argv, timeout):
    with pytest.raises((TypeError, ValueError)), cleanup(argv, timeout=timeout):
        pytest.fail("the block was entered")


@pytest.mark.needs("fork")
def test_without_proctor_it_survives_a_kill_and_a_fork_does_not_run_it(project):
    program = """
import os, sys
from proctor.testing import cleanup
with cleanup([sys.executable, "-c", "open('trail', 'a').write('x')"]):
    if os.fork() == 0:
        sys.exit()
    os.wait()
    os.killpg(0, 9)
"""
    project.command(sys.executable, "-c", program).expect(-9)
    wait_for(lambda: not project.survivors())
    assert project.read("trail") == "x"


def test_under_proctor_it_runs_before_the_next_test_and_a_failure_is_an_incident(project):
    project.write({"test_a.py": """
        import os, pytest, sys, time
        from proctor.testing import cleanup
        @pytest.fixture
        def container():
            with cleanup([sys.executable, "-S", "-c", "open('trail', 'a').write('down ')"]):
                with open("trail", "a") as trail: trail.write("up ")
                yield
        def test_dies(container): os._exit(1)
        @pytest.mark.proctor(timeout=2)
        def test_hangs(container): time.sleep(100)
        def test_passes(container): pass
        def test_bad_cleanup():
            with cleanup([sys.executable, "-S", "-c", "raise SystemExit('no such container')"]): pass
    """})  # fmt: skip
    result = project.run().expect(1)
    assert project.read("trail").split() == ["up", "down"] * 3
    (error,) = result.incidents("error")
    assert error["subject"] == "test_a.py::test_bad_cleanup"
    assert error["detail"].endswith("exited with status 1: no such container")
    assert not result.incidents("leak")


@pytest.mark.needs("tmux")
def test_the_example(project):
    shutil.copytree(REPOSITORY / "examples" / "outside-service", project.path, dirs_exist_ok=True)
    folder = tempfile.mkdtemp(dir="/tmp")  # short enough for a socket
    env = {"TMUX_TMPDIR": folder}

    def tmux(*words):
        return project.command("tmux", "-L", "proctor-example", *words, env=env)

    tmux("new-session", "-d", "-s", "idle", "sleep 300").expect(0)
    try:
        assert "1 crashed, 1 passed" in project.proctor("run", env=env).expect(1).output
        assert tmux("list-sessions", "-F", "#S").output == "idle\n"
        project.command("pytest", env=env).expect(-6)
        wait_for(lambda: tmux("list-sessions", "-F", "#S").output == "idle\n")
    finally:
        tmux("kill-server")
        shutil.rmtree(folder)
