"""No verdict is retried, and a wrong answer never is."""

import pickle
import subprocess

import pytest

from proctor.testing import CrashWarning, ProcessCrash, ProcessTimeout, run_process

pytestmark = [pytest.mark.needs("sh"), pytest.mark.filterwarnings("ignore::proctor.testing.CrashWarning")]


@pytest.mark.parametrize("name", ["SEGV", "ABRT", "BUS", "KILL", "TERM"])
def test_a_signal_is_retried_with_a_warning(script, name):
    with pytest.warns(CrashWarning, match=f"tool died of SIG{name}") as warned:
        result = run_process(script(f'[ $N -lt 3 ] && kill -{name} $$; echo "answer $N"'))
    assert (result.returncode, result.stdout, len(warned)) == (0, "answer 3\n", 2)
    assert [attempt.signal for attempt in result.attempts] == [f"SIG{name}", f"SIG{name}", None]
    assert warned[0].filename == __file__


def test_a_signal_after_the_marker_is_still_no_verdict(script):
    assert len(run_process(script("echo DONE; [ $N = 1 ] && kill -SEGV $$; true"), done_marker="DONE").attempts) == 2


def test_the_last_crash_names_the_program_and_each_attempt(script, starts):
    with pytest.raises(ProcessCrash) as crash:
        run_process(script('echo "words $N" >&2; [ $N = 1 ] && kill -ABRT $$; kill -SEGV $$'), attempts=2)
    assert len(starts()) == 2
    for part in ("tool gave no verdict in 2 attempts", "SIGABRT", "words 1", "SIGSEGV", "words 2"):
        assert part in str(crash.value)
    assert crash.value.proctor_child_crash == ("tool", "SIGSEGV")
    assert str(pickle.loads(pickle.dumps(crash.value))) == str(crash.value)


@pytest.mark.parametrize("status", [0, 3])
@pytest.mark.parametrize("stream", [1, 2])
def test_a_banner_is_retried(script, stream, status):
    argv = script(f"[ $N = 1 ] && echo start >&{stream} && echo 'Fatal 7' >&{stream} && exit {status}; echo fine")
    result = run_process(argv, crash_output=["never printed", r"^Fatal \d$"])
    assert (result.stdout, result.stderr, len(result.attempts)) == ("fine\n", "", 2)


def test_status_zero_without_the_marker_is_retried(script):
    result = run_process(script("[ $N = 1 ] && echo not done && exit; echo '[done]'"), done_marker="[done]")
    assert (result.stdout, len(result.attempts)) == ("[done]\n", 2)


def test_a_marker_on_stderr_counts(script):
    assert len(run_process(script("echo DONE >&2"), done_marker="DONE").attempts) == 1


@pytest.mark.parametrize("status", [1, 2, 126, 127, 134, 139, 255])
def test_a_bad_status_is_never_retried(script, starts, status):
    argv = script(f"[ $N -gt 1 ] && echo DONE && exit; echo 'Segmentation fault' >&2; exit {status}")
    assert run_process(argv, crash_output=["Fatal"], done_marker="DONE").returncode == status
    assert len(starts()) == 1


def test_a_wrong_answer_is_never_retried(script):
    assert run_process(script("echo $((40 + N))")).stdout == "41\n"


def test_a_wrong_answer_after_a_crash_stands(script):
    result = run_process(script("[ $N = 1 ] && kill -SEGV $$; [ $N = 3 ]"))
    assert (result.returncode, len(result.attempts)) == (1, 2)


def test_check_raises_for_a_verdict_without_a_retry(script, starts):
    with pytest.raises(subprocess.CalledProcessError) as error:
        run_process(script("echo why >&2; exit 4"), check=True)
    assert (error.value.returncode, error.value.stderr, len(starts())) == (4, "why\n", 1)


def test_a_timeout_is_never_retried(script):
    with pytest.raises(ProcessTimeout) as timeout:
        run_process(["sleep", "100"], timeout=0.05)
    assert len(timeout.value.attempts) == 1
    assert str(pickle.loads(pickle.dumps(timeout.value))).startswith("sleep timed out after 0.05s")
