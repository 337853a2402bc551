"""`proctor history show`: counts, ranking and remarks."""

import pytest

from proctor._history.local import latest_failure
from proctor._model.statistics import interval, show_interval


def add_runs(history, outcomes, *options):
    """A run for each letter: . passed, F failed, R passed on a retry, s skipped."""
    words = {".": "pass", "F": "fail", "R": "retry", "s": "skip"}
    history.add(*(history.junit(test_b=words[letter]) for letter in outcomes), *options)


def remarks(history):
    return "\n".join(history.tests()["test_b"]["remarks"])


def test_an_empty_history_is_shown_and_not_created(history):
    assert history.view()["tests"] == []
    assert "empty" in history.shown()
    assert not (history.path / ".proctor").exists()


@pytest.mark.parametrize(
    "first, second, flaky",
    [
        (["--commit=abc"], ["--commit=abc", "--attempt=2"], True),
        (["--commit=" + "Ab12" * 10], ["--commit=ab12ab1"], True),
        (["--commit=" + "0" * 39 + "1"], ["--commit=" + "0" * 39 + "2"], False),
        ([], [], False),
    ],
)
def test_flaky_is_a_pass_and_a_failure_on_one_commit(history, first, second, flaky):
    add_runs(history, "F", *first)
    add_runs(history, ".", *second)
    assert history.counts() == {"test_b": (2, 1, 0, flaky)}


def test_one_test_in_full(history):
    add_runs(history, "..FRs", "--label=os=linux", "--commit=abc")
    history.add(history.junit(test_b="assert 7 == 9"), history.junit(test_b="OSError: gone"), "--label=os=mac")
    test = history.tests()["test_b"]
    assert test["by"] == {"os": {"linux": {"runs": 5, "failures": 1}, "mac": {"runs": 2, "failures": 2}}}
    assert [(rate["bad"], rate["ran"], tuple(rate["interval"])) for rate in test["rates"]] == [
        (2, 4, interval(2, 4)),
        (2, 2, interval(2, 2)),
    ]
    groups = [(group["signature"], group["count"], group["example"]) for group in test["failure_groups"]]
    assert groups == [("assert N == N", 3, "assert 7 == 9"), ("OSError: gone", 1, "OSError: gone")]
    shown = history.shown("test_b")
    assert "  ..FRsFF\n" in shown
    assert show_interval(interval(2, 4)) in shown
    assert "3 x assert 7 == 9" in shown


def test_flaky_tests_come_first_by_the_rate_that_the_evidence_supports(history):
    files = [
        history.junit(often="retry" if n % 2 else "pass", broken="fail", good="pass", idle="skip") for n in range(20)
    ]
    history.add(*files, history.junit(once="retry"))
    assert list(history.tests()) == ["often", "once", "broken", "idle", "good"]
    shown = history.shown()
    assert shown.index("::often") < shown.index("::broken") < shown.index("Only ever skipped")
    assert "::good" not in shown


def test_failures_confined_to_a_branch(history):
    add_runs(history, "FF..", "--label=branch=cart")
    add_runs(history, "." * 9, "--label=branch=main")
    assert "confined to branch cart: 2 in 4 runs there, 0 in 9 elsewhere." in remarks(history)
    add_runs(history, "F", "--label=branch=main")
    assert "cart" not in remarks(history)


def test_most_failures_in_one_pull_request(history):
    add_runs(history, "FFFFF.", "--label=pull_request=7")
    add_runs(history, "F.........")
    assert "5 of its 6 failures belong to pull request 7" in remarks(history)


def test_nothing_is_confined_where_nothing_ran_elsewhere(history):
    add_runs(history, "FF.", "--label=branch=main")
    assert "confined" not in remarks(history)


def test_runs_that_are_too_few_to_show_the_flake(history):
    add_runs(history, "R...", "--label=event=push")
    add_runs(history, "..", "--label=event=schedule")
    assert "2 runs with event=schedule are too few" in remarks(history)
    assert "it takes 11 " in remarks(history)
    add_runs(history, "." * 9, "--label=event=schedule")
    assert "too few" not in remarks(history)


def test_runs_that_never_met_the_condition(history):
    for n in range(24):
        line = f"[gw1] {'FAILED' if n % 2 else 'PASSED'} test_a.py::test_b" if n < 4 else "test_a.py::test_b PASSED"
        log = f"=== test session starts ===\n{line}\n=== 1 {'failed' if n in (1, 3) else 'passed'} in {n}.00s ===\n"
        history.project.write({f"{'push' if n < 4 else 'nightly'}/{n}.log": log})
    for event in ("push", "nightly"):
        history.add(event, f"--label=event={event}")
    (said,) = [line for line in remarks(history).splitlines() if "runs with event=nightly" in line]
    assert "never run with mode=parallel" in said
    assert "too few" not in said


def test_a_test_that_was_only_ever_skipped(history):
    add_runs(history, "ss", "--label=job=cpu")
    assert "only ever been skipped" in remarks(history)
    assert "needs a GPU" in remarks(history)
    add_runs(history, ".", "--label=job=gpu")
    assert "only ever" not in remarks(history)
    assert "always skipped with job=cpu" in remarks(history)


def test_text_is_searched_as_it_is(history):
    history.add(history.junit(**dict.fromkeys(["a_b", "axb", "A_B", "100%", "it's"], "pass")))
    assert [list(history.tests(text)) for text in ("a_b", "%", "'", "test_a.py::axb")] == [
        ["a_b"],
        ["100%"],
        ["it's"],
        ["axb"],
    ]


def test_names_cannot_steer_the_terminal(history):
    history.add(history.junit(**{"[bold]x&#10;::error::y&#x9b;": "fail"}), "--label=k=\x1b]0;title\x07")
    shown = history.shown("x")
    assert "[bold]x\\n::error::y\\x9b" in shown
    assert "\x1b" not in shown


def test_the_latest_failure_of_a_test(history):
    assert latest_failure("test_a.py::test_b") == ""
    history.add(history.junit(test_b="first"), history.junit(test_b="second"), history.junit(test_b="pass"))
    assert latest_failure("test_a.py::test_b") == "second"


def test_secrets_in_imported_messages_are_masked(history):
    history.add(history.junit(test_b="cannot reach postgres://app:hunter2hunter2@db/shop"))
    assert "postgres://app:***@db/shop" in history.shown("test_b")
    assert b"hunter2" not in history.database.read_bytes()
