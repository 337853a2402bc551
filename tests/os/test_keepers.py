import errno
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from proctor._os import CAN_FORK, keepers, processes, sockets
from proctor._os.keepers import CleanupsEnded, KeeperLost, Launch

SLEEP = "import time; time.sleep(60)"
STARTED = f"open('started', 'w'); {SLEEP}"
DAEMON = f"""
import subprocess, sys
subprocess.Popen([sys.executable, "-c", {SLEEP!r}], start_new_session=True)
"""
TEMPLATE = """
import os, sys, time
from proctor._os import inside, sockets
link = sockets.connect(sys.argv[1])
assert not inside.obstacle_to_fork([link.fileno()])
while order := link.receive(wait=True):
    if inside.fork_under_keeper(link.take_file(0, 0), "log", False):
        link.close()
        exec(order)
        break
"""
needs_fork = pytest.mark.skipif(not CAN_FORK, reason="this back end does not fork")


def supervise(code):
    """Run code in a process of its own, which may become a subreaper or die."""
    prelude = f"""
import os, subprocess, sys, time
from proctor._os import keepers, processes, sockets
def python(code): return keepers.Launch(argv=[sys.executable, "-c", code], env=dict(os.environ))
def events(keeper):
    while not (found := keeper.read()): sockets.wait([keeper.fileno()], [], 30)
    return found
SLEEP = {SLEEP!r}
"""
    done = subprocess.run([sys.executable, "-c", prelude + textwrap.dedent(code)], capture_output=True, timeout=60)
    assert done.stderr == b""
    return done.stdout.decode()


def test_a_process_gets_its_streams_and_directory_and_reports_its_status(owner, tmp_path):
    (tmp_path / "inner").mkdir()
    code = "import os, sys; print(os.path.basename(os.getcwd()), repr(sys.stdin.read()), flush=True); sys.exit('bad')"
    keeper = owner.new()
    pid = owner.python(keeper, code, stdout="log", stderr="log", cwd="inner")
    exited = owner.next(keeper)
    assert (exited.pid, exited.status, exited.left_nothing) == (pid, 1, True)
    assert Path("log").read_text() == "inner ''\nbad\n"


def test_a_program_that_is_on_no_path_fails_to_start(owner):
    keeper = owner.new()
    keeper.start(Launch(argv=["no-such-program"], env={"PATH": os.getcwd()}))
    assert owner.next(keeper).errno == errno.ENOENT


def test_a_daemon_stays_in_the_tree_and_ends_with_the_keeper(owner):
    keeper = owner.new()
    owner.python(keeper, DAEMON)
    assert not owner.next(keeper).left_nothing
    tree = keeper.tree()
    assert SLEEP in processes.command(tree[-1].pid)
    owner.dismiss(keeper)
    assert not any(processes.is_alive(each.identity) for each in tree)


def test_a_process_has_one_identity_from_the_moment_that_it_is_seen(owner):
    keeper = owner.new()
    owner.python(keeper, f"import subprocess, sys; subprocess.run([sys.executable, '-c', {STARTED!r}])")
    seen = set()
    deadline = time.monotonic() + 30
    while not Path("started").exists() and time.monotonic() < deadline:
        seen |= {each.identity for each in keeper.tree()}
    alive = {each.identity for each in keeper.tree()}
    assert len(alive) > 1
    assert {each for each in seen if each[0] in dict(alive)} <= alive


def test_a_stopped_keeper_takes_a_large_message(owner):
    keeper = owner.new()
    processes.freeze(processes.find(keeper.pid))
    keeper.add_cleanup("large", ["x" * 2_000_000], {}, "", 1)
    keeper.remove_cleanup("large")
    keeper.wake()
    keeper.run_cleanups()
    assert owner.next(keeper) == CleanupsEnded([])


def test_cleanups_run_once_newest_first_and_say_what_went_wrong(owner):
    keeper = owner.new()
    for key, code, timeout in [
        ("good", "open('ran', 'a').write('1')", 30),
        ("removed", "open('ran', 'a').write('2')", 30),
        ("bad", "open('ran', 'a').write('3'); exit('no such container')", 30),
        ("hung", SLEEP, 0.1),
    ]:
        keeper.add_cleanup(key, [sys.executable, "-c", code], dict(os.environ), os.getcwd(), timeout)
    keeper.remove_cleanup("removed")
    keeper.run_cleanups()
    hung, bad = owner.next(keeper).failures
    assert hung.endswith("did not end within 0.1s")
    assert bad.endswith("exited with status 1: no such container")
    assert keeper.tree() == []
    owner.dismiss(keeper)
    assert Path("ran").read_text() == "31"


def test_a_keeper_whose_owner_dies_ends_its_tree_and_tidies_up(owner):
    Path("private/inner").mkdir(parents=True)
    pid = supervise("""
        keeper = keepers.Keeper()
        keeper.remove_at_exit(os.path.abspath("private"))
        keeper.add_cleanup("key", [sys.executable, "-c", "open('ran', 'w')"], dict(os.environ), os.getcwd(), 30)
        keeper.start(python(SLEEP))
        print(events(keeper)[0].pid, flush=True)
        os._exit(1)
    """)
    owner.until(lambda: not Path("private").exists())
    assert processes.find(int(pid)) is None
    assert Path("ran").exists()


def test_a_keeper_that_is_killed_at_any_moment_is_lost_and_leaves_nothing_unfound():
    supervise("""
        stranger = subprocess.Popen([sys.executable, "-c", SLEEP])
        other = keepers.Keeper()
        other.start(python(SLEEP))
        spared = [stranger.pid, events(other)[0].pid]
        for delay in (0, 0.01, 0.02, 0.04, None):
            keeper = keepers.Keeper()
            keeper.start(python(SLEEP + " # lost"))
            started = events(keeper) if delay is None else time.sleep(delay)
            processes.kill(processes.find(keeper.pid))
            while keepers.KeeperLost() not in events(keeper): pass
            assert keeper.read() == []
            assert not started or started[0].pid in [each.pid for each in keeper.tree()] or os.name == "nt"
            keeper.start(python(SLEEP))
            for pause in processes.terminate(keepers.orphans, lambda: 0): time.sleep(pause)
            keeper.dismiss()
            while not keeper.is_gone(): time.sleep(0.01)
        assert not [each for each in processes.descendants(os.getpid()) if "# lost" in processes.command(each.pid)[-1]]
        assert all(map(processes.find, spared))
        stranger.kill()
        stranger.wait()
    """)


@pytest.fixture
def fork(owner):
    listener = sockets.Listener()
    template = owner.python(owner.new(), TEMPLATE, listener.address)
    link = owner.until(listener.accept)

    def fork(code):
        keeper, line = keepers.Keeper.for_fork()
        link.send_with_file(code.encode(), line)
        os.close(line)
        return owner.new(keeper), owner.next(keeper)

    fork.template = template
    yield fork
    link.close()
    listener.close()


@needs_fork
def test_each_forked_process_has_a_keeper_of_its_own(owner, fork):
    first, sleeper = fork(SLEEP)
    second, _ = fork(f"{DAEMON}\nprint('hello'); sys.exit(3)")
    exited = owner.next(second)
    assert (exited.status, exited.left_nothing) == (3, False)
    assert Path("log").read_text() == "hello\n"
    assert [each.pid for each in first.tree()] == [sleeper.pid]
    assert processes.is_keeper(processes.find(first.pid))
    assert not processes.is_keeper(processes.find(sleeper.pid))
    (daemon,) = second.tree()
    owner.dismiss(second)
    assert not processes.is_alive(daemon.identity)
    assert processes.find(sleeper.pid)


@needs_fork
def test_a_killed_forked_keeper_lets_go_of_its_own_tree_only(owner, fork):
    fork(SLEEP)
    keeper, started = fork(SLEEP)
    processes.kill(processes.find(keeper.pid))
    assert owner.next(keeper) == KeeperLost()
    assert [each.pid for each in keeper.tree()] == [started.pid]


@needs_fork
def test_a_keeper_that_is_never_forked_is_lost(owner):
    keeper, line = keepers.Keeper.for_fork()
    os.close(line)
    assert owner.next(owner.new(keeper)) == KeeperLost()
    assert keeper.tree() == []
