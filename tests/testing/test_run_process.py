import ctypes
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import wait_for

from proctor._os import BACKEND
from proctor.testing import ProcessCrash, ProcessTimeout, run_process

pytestmark = pytest.mark.filterwarnings("ignore::proctor.testing.CrashWarning")

# Each writes its pid to `escaped`: a new session, a double fork, and an emptied environment besides.
ESCAPES = """
    trap '' TERM
    setsid sh -c 'echo $$ >> escaped; exec sleep 100' &
    (setsid sh -c 'echo $$ >> escaped; exec sleep 100' &)
    (env -i /usr/bin/setsid /bin/sh -c 'echo $$ >> escaped; exec /bin/sleep 100' <&- >&- 2>&- &)
    until [ "$(cat escaped | wc -l)" -ge 3 ]; do sleep 0.01; done
"""


@pytest.fixture(autouse=True, params=["prlimit", "plain"] if BACKEND == "linux" else [BACKEND])
def system(request, monkeypatch):
    """On Linux, every test also runs as on a system that has neither prlimit nor pidfds."""
    if request.param == "plain":
        monkeypatch.setattr("proctor._os.linux.children._find_prlimit", lambda: None)
        monkeypatch.delattr(os, "pidfd_open", raising=False)


def escaped():
    return [int(pid) for pid in Path("escaped").read_text().split()]


def test_large_input_and_output_on_both_streams():
    echo = "import sys; text = sys.stdin.read(); sys.stderr.write(text); sys.stdout.write(text)"
    result = run_process([sys.executable, "-S", "-c", echo], input="é" * 300_000, env={"PYTHONUTF8": "1"})
    assert result.stdout == result.stderr == "é" * 300_000


@pytest.mark.needs("sh")
def test_input_that_is_never_read():
    assert run_process(["true"], input=b"x" * 1_000_000).returncode == 0


@pytest.mark.needs("sh")
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "a\ufffd\nb"),
        ({"text": True, "capture_output": True}, "a\ufffd\nb"),
        ({"text": False}, b"a\xff\r\nb"),
        ({"encoding": "latin-1"}, "a\xff\nb"),
        ({"errors": "backslashreplace"}, "a\\xff\nb"),
    ],
)
def test_bytes_that_are_not_utf8(options, expected):
    assert run_process(["printf", r"a\377\r\nb"], done_marker="b", **options).stdout == expected


@pytest.mark.needs("sh")
def test_reopening_a_stream_loses_nothing(script):
    assert run_process(script("echo one > /dev/stderr; echo two > /dev/stderr")).stderr == "one\ntwo\n"


@pytest.mark.needs("sh")
def test_streams_can_be_joined_or_sent_elsewhere(script, here):
    argv = script("echo out; echo err >&2")
    joined = run_process(argv, stderr=subprocess.STDOUT)
    assert (joined.stdout, joined.stderr) == ("out\nerr\n", None)
    with open(here / "out", "w") as file:
        result = run_process(argv, stdout=file)
    assert (result.stdout, result.stderr, (here / "out").read_text()) == (None, "err\n", "out\n")


@pytest.mark.needs("linux tools")
def test_env_cwd_and_arguments_arrive_unchanged(script, here):
    env = {"odd-name.1": "two\nlines", "PATH": os.environ["PATH"]}
    seen = [each for each in run_process(["env", "-0"], env=env).stdout.split("\0")[:-1] if "PROCTOR_TREES" not in each]
    assert seen == [f"{name}={value}" for name, value in env.items()]
    script('printf "%s|" "$PWD" "$@"')
    (here / "inner").mkdir()
    result = run_process(["../tool", "--core=0", "", Path("a b"), b"c"], cwd=here / "inner")
    assert (result.stdout, result.args[0]) == (f"{here}/inner|--core=0||a b|c|", "../tool")


@pytest.mark.needs("sh")
def test_executable_and_preexec_fn():
    result = run_process(["alias", "-c", "echo $0; umask"], executable="/bin/sh", preexec_fn=lambda: os.umask(0o027))
    assert result.stdout.split() == ["alias", "0027"]


@pytest.mark.needs("sh")
def test_each_attempt_gets_the_whole_input(script, here):
    argv = script("cat; [ $((N % 2)) = 1 ] && kill -SEGV $$; true")
    assert run_process(argv, input="question").stdout == "question"
    (here / "question").write_text("from a file")
    with open(here / "question") as file:
        assert run_process(argv, stdin=file).stdout == "from a file"


@pytest.mark.needs("sh")
def test_a_pipe_that_cannot_be_read_twice_allows_no_retry(script, starts):
    with subprocess.Popen(["echo", "once"], stdout=subprocess.PIPE) as source, pytest.raises(ProcessCrash):
        run_process(script("cat; kill -SEGV $$"), stdin=source.stdout)
    assert len(starts()) == 1


@pytest.mark.needs("sh")
def test_a_daemon_that_holds_the_pipes_is_neither_awaited_nor_harmed(script, here):
    daemon = "until [ -e release ]; do sleep 0.02; done; head -c 200000 /dev/zero && touch survived"
    result = run_process(script(f"timeout 100 sh -c '{daemon}' & echo launched; exit 5"))
    (here / "release").touch()
    assert (result.returncode, result.stdout) == (5, "launched\n")
    wait_for((here / "survived").exists)


@pytest.mark.needs("subreaper")
def test_a_timeout_ends_the_whole_tree_and_nothing_else(script, alive, starts):
    with subprocess.Popen(["sleep", "100"]) as bystander:
        try:
            with pytest.raises(subprocess.TimeoutExpired, match="last words") as timeout:
                run_process(script(f"{ESCAPES}\n    echo last words; exec sleep 100"), timeout=1.5)
            assert bystander.poll() is None
        finally:
            bystander.kill()
    assert isinstance(timeout.value, ProcessTimeout)
    assert timeout.value.stdout == "last words\n"
    assert len(escaped()) == 3
    assert not any(map(alive, escaped() + starts()))


@pytest.mark.needs("subreaper")
def test_what_a_crashed_child_left_is_ended(script, alive):
    with pytest.raises(ProcessCrash):
        run_process(script(ESCAPES.replace("trap '' TERM", "") + "    kill -SEGV $$"), attempts=1)
    assert len(escaped()) == 3
    assert not any(map(alive, escaped()))


@pytest.mark.needs("linux tools")
def test_a_nested_call_does_not_escape(script, alive, here):
    script("(setsid sh -c 'echo $$ >> escaped; exec sleep 100' >&- 2>&- &); until [ -s escaped ]; do sleep 0.01; done")
    nested = "import os; from proctor.testing import run_process; run_process(['./tool']); os.abort()"
    with pytest.raises(ProcessCrash, match="SIGABRT"):
        run_process([sys.executable, "-c", nested], attempts=1)
    assert not alive(escaped()[0])


@pytest.mark.needs("sh")
def test_an_interrupt_leaves_nothing_behind(script, alive, starts):
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            # Its stdin is written only once run_process is waiting.
            run_process(script(f"read go; kill -USR1 {os.getpid()}; exec sleep 100"), input="go\n")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert not alive(starts()[0])


@pytest.mark.needs("sh")
def test_threads_do_not_end_each_others_children():
    def call(number):
        if number % 2:
            with pytest.raises(ProcessTimeout):
                run_process(["sleep", "100"], timeout=0.05)
            return None
        return run_process(["sh", "-c", "sleep 0.3; cat"], input=str(number), attempts=1).stdout

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(8)))[::2] == ["0", "2", "4", "6"]


@pytest.mark.needs("linux tools")
def test_no_core_unless_asked():
    import resource

    def limit(**options):
        return re.search(r"core file size +(\w+)", run_process(["cat", "/proc/self/limits"], **options).stdout)[1]

    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    assert limit() == ("1" if hard and BACKEND == "linux" else "0")
    assert limit(core=True) == ("unlimited" if hard < 0 else str(hard))


@pytest.mark.needs("linux tools")
def test_the_tests_own_process_is_left_as_it_was(script):
    def state():
        subreaper = ctypes.c_int()
        ctypes.CDLL(None).prctl(37, ctypes.byref(subreaper), 0, 0, 0)  # PR_GET_CHILD_SUBREAPER
        children = Path(f"/proc/self/task/{os.getpid()}/children").read_text()
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        limits = Path("/proc/self/limits").read_text()
        return subreaper.value, children, handlers, limits, dict(os.environ), set(os.listdir("/proc/self/fd"))

    run_process(["true"], private=["CACHE"])
    *before, open_before = state()
    run_process(script("[ $N = 1 ] && kill -SEGV $$; true"), private=["CACHE"], input="x")
    *after, open_after = state()
    assert after == before
    assert len(open_after) <= len(open_before)


@pytest.mark.needs("sh")
def test_a_program_that_cannot_start_raises_as_in_subprocess(script, here):
    for name, text, mode in [
        ("unexecutable", "#!/bin/sh\n", 0o644),
        ("no-interpreter", "#!/nowhere/sh\n", 0o755),
        ("interpreter-lacks-one", f"#!{here}/no-interpreter\n", 0o755),
        ("no-shebang", "echo hello\n", 0o755),
    ]:
        (here / name).write_text(text)
        (here / name).chmod(mode)
    programs = ["no-such-program", "./missing", "/", "./unexecutable", "./no-interpreter", "./no-shebang"]
    for program in [*programs, "./interpreter-lacks-one"]:
        with pytest.raises(OSError) as expected:
            subprocess.run([program])
        with pytest.raises(OSError) as found:
            run_process([program])
        assert (type(found.value), str(found.value)) == (type(expected.value), str(expected.value))
    with pytest.raises(FileNotFoundError, match="nowhere"):
        run_process(["true"], cwd="nowhere")


@pytest.mark.needs("sh")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"argv": "./tool --help"}, "argv must be a list"),
        ({"argv": []}, "must start with the program"),
        ({"argv": ["./tool", 3]}, "strings or paths, not 3"),
        ({"shell": True}, "without shell=True"),
        ({"crash_output": ["("]}, r"'\(' is not a valid regular expression"),
        ({"crash_output": ["panic|"]}, "matches empty output"),
        ({"done_marker": ""}, "must not be empty"),
        ({"done_marker": "DONE", "stdout": subprocess.DEVNULL}, "needs captured output"),
        ({"attempts": 0}, "attempts must be at least 1"),
        ({"timeout": "10m"}, "timeout must be a number"),
        ({"private": ["A=b"]}, "names of environment variables"),
        ({"input": "x", "stdin": subprocess.DEVNULL}, "not both"),
        ({"timout": 3}, "timout"),
    ],
)
def test_bad_arguments_start_nothing(script, here, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run_process(**{"argv": script("true")} | options)
    assert not (here / "starts").exists()
