import pytest

DAEMON = """subprocess.run(["sh", "-c", "env -i setsid sleep 100 >/dev/null 2>&1 &"])"""
HOLDS_A_LOCK = {
    "test_a.py": """
        import fcntl, subprocess
        def test_leaks():
            with open("device", "w") as device:
                fcntl.flock(device, fcntl.LOCK_EX)
                subprocess.run(["sh", "-c", "trap '' TERM; setsid sleep 100 &"], stdout=device)
        def test_needs_the_device():
            with open("device") as device: fcntl.flock(device, fcntl.LOCK_EX | fcntl.LOCK_NB)
    """
}


@pytest.mark.needs("linux tools")
@pytest.mark.parametrize(
    ("mode", "next_test", "status"), [("report", "failed", 1), ("kill", "passed", 0), ("fail", "passed", 1)]
)
def test_when_each_mode_ends_a_leak(project, mode, next_test, status):
    result = project.write(HOLDS_A_LOCK).run("--leaks", mode, "--grace", "0.2").expect(status)
    assert list(result.verdicts.values()) == ["passed", next_test]
    assert [each["subject"] for each in result.incidents()] == ["test_a.py::test_leaks"]


@pytest.mark.needs("linux tools")
@pytest.mark.parametrize(("mode", "next_test"), [("report", "passed"), ("keep", "failed")])
def test_only_kept_leaks_outlast_their_worker(project, mode, next_test):
    result = project.write(HOLDS_A_LOCK).run("--leaks", mode, "--grace", "0.2", "--isolate", "test")
    assert list(result.verdicts.values()) == ["passed", next_test]


@pytest.mark.needs("subreaper")
@pytest.mark.parametrize("mode", [[], ["-n", "2"]])
def test_each_leak_is_blamed_on_what_started_it(project, mode):
    project.write({"test_a.py": f"""
        import pytest, subprocess, threading
        @pytest.fixture(scope="session")
        def cluster(): {DAEMON}
        @pytest.fixture
        def server(): {DAEMON}
        def test_detached(): {DAEMON}
        def test_fixtures(cluster, server): pass
        def test_thread():
            thread = threading.Thread(target=subprocess.Popen, args=[["sleep", "100"]])
            thread.start()
            thread.join()
    """, "test_b.py": f"import subprocess\n{DAEMON}\ndef test_innocent(): pass"})  # fmt: skip
    blamed = {each["subject"] for each in project.run(*mode).expect(0).incidents("leak")}
    assert blamed == {"cluster", "server", "test_a.py::test_detached", "test_a.py::test_thread", "test_b.py"}


@pytest.mark.needs("linux tools")
def test_what_a_fixture_starts_during_a_test_is_the_fixtures(project):
    project.write({"server": """
        #!/bin/sh
        while read line; do
            (setsid sh -c 'echo $$; exec sleep 100' &)
        done
    """, "test_a.py": """
        import concurrent.futures, contextlib, os, pytest, signal, subprocess
        @pytest.fixture(scope="module")
        def pool():
            with concurrent.futures.ProcessPoolExecutor(1) as pool: yield pool
        @pytest.fixture(scope="module")
        def spawn():
            with contextlib.ExitStack() as stack:
                yield lambda: stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        @pytest.fixture(scope="module")
        def server():
            with subprocess.Popen(["./server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
                yield server
            for pid in daemons: os.kill(pid, signal.SIGKILL)
        made, daemons = [], []
        @pytest.mark.parametrize("n", range(2))
        def test_server(n, server):
            server.stdin.write(b"start\\n")
            daemons.append(int(server.stdout.readline()))
            assert all(os.path.exists(f"/proc/{pid}") for pid in daemons)
        @pytest.mark.parametrize("n", range(2))
        def test_factory(n, spawn):
            made.append(spawn())
            assert all(each.poll() is None for each in made)
        @pytest.mark.parametrize("n", range(2))
        def test_pool(n, pool): assert pool.submit(abs, -1).result() == 1
    """})  # fmt: skip
    assert not project.run("--leaks", "fail").expect(0).incidents()


@pytest.mark.needs("linux tools")
def test_helpers_zombies_and_processes_on_their_way_out_are_no_leaks(project):
    project.write({"test_a.py": """
        import multiprocessing, os, pytest, subprocess
        kept = []
        @pytest.mark.parametrize("method", ["spawn", "forkserver"])
        def test_pool(method):
            with multiprocessing.get_context(method).Pool(1) as pool: assert pool.map(abs, [-1]) == [1]
        def test_zombie():
            kept.append(subprocess.Popen(["true"]))
            os.waitid(os.P_PID, kept[0].pid, os.WEXITED | os.WNOWAIT)
        def test_does_not_wait():
            kept.append(subprocess.Popen(["sleep", "100"]))
            kept[1].terminate()
    """})  # fmt: skip
    assert not project.run("--leaks", "fail").expect(0).incidents()


@pytest.mark.needs("sh")
def test_a_child_of_the_shell_that_became_proctor_is_spared(project):
    project.write({"test_a.py": """
        import os, signal, time
        def test_kills_its_keeper():
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(100)
    """})  # fmt: skip
    project.command("sh", "-c", "sleep 100 & echo $! > stranger; exec proctor run").expect(1)
    try:
        assert project.survivors() == [int(project.read("stranger"))]
    finally:
        project.command("kill", project.read("stranger").strip())
