import pytest

from proctor._model.signatures import signature


@pytest.mark.parametrize(
    "one, other",
    [
        ("assert 41 == 42", "assert -1.5 == 1e-9"),
        ("<Job object at 0x7f3a2c> is stuck", "<Job object at 0x55d1e0> is stuck"),
        ("No such file: '/tmp/pytest-of-ci/pytest-3/a0/x'", "No such file: '/tmp/tmpab_x9/y'"),
        ("cannot open /home/ci/work/_temp/a1/x", "cannot open /var/tmp/b"),
        ("refused by 127.0.0.1:41234 on gw3", "refused by 127.0.0.1:5000 on gw11"),
        ("job 123e4567-e89b-12d3-a456-426614174000 at 9fceb02", "job aaaaaaaa-0000-1111-2222-bbbbbbbbbbbb at 1a410ef"),
        ("\nboom\nfirst detail", "\x1b[31mboom\x1b[0m\nanother"),
    ],
)
def test_what_varies_between_runs_is_folded(one, other):
    assert signature(one) == signature(other)


@pytest.mark.parametrize(
    "one, other",
    [("died of SIGSEGV", "died of SIGABRT"), ("expected int32", "expected int64"), ("no /etc/a", "no /etc/b")],
)
def test_different_failures_stay_apart(one, other):
    assert signature(one) != signature(other)
