"""pytest's logs. Where it can be, the oracle is the JUnit file that pytest wrote in the same run."""

import io

import pytest
from support import thorough

from proctor._history.ids import key_of
from proctor._history.readers.files import Document
from proctor._history.readers.formats import read_document
from proctor._history.results import FAILED, MAYBE_XPASSED, PASSED, RETRIED, SKIPPED, XFAILED, XPASSED, NoResults

SUITE = """
    import logging, pytest

    def test_prints():
        print("FAILED test_x.py::test_none - no\\nERROR\\n=== 1 failed ===\\nand so on", end="")
        logging.warning("it FAILED")

    @pytest.mark.parametrize("text", ["a - b", "a] - [b", "[", "x::y", "a PASSED", "é", "a/b.py", "", "a@b"])
    @pytest.mark.parametrize("good", [True, False])
    def test_odd(text, good):
        assert good, "bad [thing] - really"

    @pytest.mark.xfail(reason="known (really)")
    def test_expected():
        assert 0

    @pytest.fixture
    def torn():
        yield
        raise OSError("in teardown")

    @pytest.fixture
    def talkative():
        yield
        print("closing")

    def test_teardown(torn): pass
    def test_talk(talkative): pass

    class TestGroup:
        @pytest.mark.xdist_group("g")
        def test_member(self): pass
"""


def read(text, encoding="utf-8"):
    found, data = [], text.encode(encoding)
    info = read_document(Document("a.log", lambda: io.BytesIO(data), True), lambda results, *_: found.extend(results))
    return {key: (outcome & ~MAYBE_XPASSED, message.partition("\n")[0]) for key, outcome, message, _ in found}, info


def session(*lines, totals="1 failed in 0.10s"):
    return "\n".join(["=== test session starts ===", *lines, f"=== {totals} ===", ""])


@pytest.mark.parametrize(
    "options",
    [
        "-vv -rA --color=yes",
        "-v -s",
        *map(thorough, ["-v", "-q -rA", "-v -o log_cli=1 --tb=line", "-v -n2 --dist loadgroup"]),
    ],
)
def test_a_real_log_says_what_its_junit_file_says(project, options):
    folder = "my tests" if "-rA" in options else "tests"
    project.write({"pytest.ini": "[pytest]", f"{folder}/test_a.py": SUITE})
    log = project.command("pytest", "--junitxml=j.xml", *options.split(), env={"COLUMNS": "100"}).expect(1).output
    expected, _ = read(project.read("j.xml"))
    assert len(expected) == 23
    found, info = read(log)
    assert found == expected
    assert info.warnings == []


@pytest.mark.parametrize(
    "prefix",
    [
        "2025-03-01T10:00:00.1234567Z ",
        "\ufeff2025-03-01T10:00:00.1234567Z ",
        "tests\tRun pytest\t2025-03-01T10:00:00.1234567Z ",
        "2025-03-01T10:00:00.123456Z 01O ",
        "[2025-03-01T10:00:00.123Z] ",
        "10:00:00 ",
        "#12 3.456 ",
        "web-1  | ",
    ],
)
def test_what_ci_systems_put_before_a_line(prefix):
    text = "".join(prefix + line for line in session("a.py::test_b FAILED [100%]").splitlines(keepends=True))
    results, info = read(text)
    assert (results, info.warnings) == ({"a::test_b": (FAILED, "")}, [])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-8-sig"])
def test_a_log_from_windows(encoding):
    text = session("tests\\a.py::test_größe SKIPPED (no GPU) [100%]").replace("\n", "\r\n")
    assert read(text, encoding)[0] == {"tests.a::test_größe": (SKIPPED, "no GPU")}


@pytest.mark.parametrize(
    "lines, outcome",
    [
        (["a.py::t RERUN [100%]", "a.py::t PASSED [100%]"], PASSED | RETRIED),
        (["a.py::t RERUN [100%]", "a.py::t FAILED [100%]"], FAILED),
        (["a.py::t RETRY [100%]", "a.py::t PASSED [100%]"], PASSED | RETRIED),
        (["[gw0] [100%] RETRY a.py::t", "[gw0] [100%] PASSED a.py::t"], PASSED | RETRIED),
        (["a.py::t RERUN [100%]", "a.py::t SKIPPED (gone) [100%]"], FAILED),
        (["a.py::t ('RERUN', {'yellow': True}) [0.2100s] [100%]", "a.py::t PASSED [0.0090s] [100%]"], PASSED | RETRIED),
        (["[gw0] [100%] FAILED [0.0040s] a.py::t"], FAILED),
        (["a.py::t SKIPPED [0.0002s] (no GPU) [100%]"], SKIPPED),
        (["a.py::t XFAIL [0.0002s] [100%]"], XFAILED),
        (["a.py::t PASSED 12ms [100%]"], PASSED),
        (["a.py::t PASSED          277.1us"], PASSED),
        (["a.py F", "=== short test summary info ===", "FAILED [0.0040s] a.py::t - no"], FAILED),
        (["[gw0] [1/1] RERUN a.py::t"], FAILED),
        (["a.py::t <- ../base.py XPASS (why) [100%]"], PASSED | XPASSED),
        (["a.py::t SUBFAILED(i=1) [100%]", "a.py::t PASSED [100%]"], FAILED),
        (["[gw0] [100%] [m] (i=1) SUBFAIL a.py::t", "[gw0] [100%] PASSED a.py::t"], FAILED),
        (["a.py::t Fatal Python error: Segmentation fault"], FAILED),
    ],
)
def test_verdicts(lines, outcome):
    assert [(key, found) for key, (found, _) in read(session(*lines))[0].items()] == [("a::t", outcome)]


def test_a_log_of_dots_gives_its_reruns_and_says_that_passes_are_unnamed():
    lines = ["a.py R..", "=== rerun test summary info ===", "RERUN a.py::t"]
    results, info = read(session(*lines, totals="2 passed, 1 rerun in 1.00s"))
    assert (results, info.incomplete) == ({"a::t": (PASSED | RETRIED, "")}, True)


LISTED = "=== short test summary info ==="


@pytest.mark.parametrize(
    "report",
    [
        ["=== the following tests were retried ===", "\tt[a b] failed on attempt 1! Retrying!"],
        ["===Flaky Test Report===", "t[a b] failed (1 runs remaining out of 2)."],
    ],
)
def test_a_plugins_report_of_retries_gives_only_the_name(report):
    results, info = read(session(*report, LISTED, "PASSED a.py::C::t[a b]", "PASSED a.py::u", totals="2 passed in 1s"))
    assert (results, info.incomplete) == ({"a.C::t[a b]": (PASSED | RETRIED, ""), "a::u": (PASSED, "")}, False)
    results, info = read(
        session(*report, LISTED, "PASSED a.py::t[a b]", "PASSED b.py::t[a b]", totals="2 passed in 1s")
    )
    assert (set(results.values()), info.incomplete) == ({(PASSED, "")}, True)


@pytest.mark.parametrize(
    "lines, totals, incomplete",
    [
        (["a.py::t PASSED", "a.py::u FAILED", LISTED, "FAILED a.py::u"], "1 failed, 1 passed, 9 deselected", False),
        ([LISTED, "PASSED a.py::t", "SKIPPED [3] a.py:1: no"], "1 passed, 3 skipped, 2 subtests passed", False),
        (["a.py::t PASSED", "... 900 lines cut ...", "a.py::u FAILED"], "1 failed, 901 passed", True),
        (["a.py::t PASSED", "a.py::u KAPUT", "a.py::v PASSED"], "1 failed, 2 passed", True),
        ([LISTED, "PASSED a.py::t"], "1 passed, 1 rerun", True),
        (["a.py F", LISTED, "FAILED a.py::t"], "1 failed", True),
    ],
)
def test_a_log_is_held_to_its_own_totals(lines, totals, incomplete):
    assert read(session(*lines, totals=f"{totals} in 1.00s"))[1].incomplete == incomplete


def test_an_incomplete_log_is_counted_but_gives_no_rate(history):
    history.project.write({"a.log": session(LISTED, "FAILED test_a.py::test_b", totals="1 failed, 9 passed in 1s")})
    assert "-v or -rA" in history.add("a.log")
    shown = history.shown("test_b", "--html=page.html")
    assert "passes are missing" in shown
    assert "100%" not in shown
    assert "no rate" in history.project.read("page.html")
    history.add(*(history.junit(test_b=how) for how in ("pass", "pass", "pass", "fail")))
    assert history.counts() == {"test_b": (5, 2, 0, False)}
    assert "1/4       25%" in history.shown("test_b")


def test_a_name_in_a_legacy_code_page_is_left_out_with_a_warning():
    results, info = read(session("a.py::test_größe PASSED", "a.py::t FAILED"), "cp1252")
    assert list(results) == ["a::t"]
    assert "not UTF-8" in info.warnings[0]


@pytest.mark.parametrize("files", [1, 2])
@pytest.mark.parametrize("second, flaky", [("3.11.2", True), ("3.12.0", False)])
def test_a_failure_under_another_python_is_no_flake(history, files, second, flaky):
    failing = session("platform linux -- Python 3.11.9", "a.py::t FAILED")
    passing = session(f"platform linux -- Python {second}", "a.py::t PASSED", totals="1 passed in 1s")
    logs = {"a.log": failing + passing} if files == 1 else {"a.log": failing, "b.log": passing}
    history.project.write(logs)
    history.add(*logs, "--commit=abc")
    assert history.counts() == {"t": (files, 1, 0, flaky)}


@pytest.mark.parametrize(
    "other, flaky",
    [
        (["a.py::t XPASS"], True),
        (["a.py::t FAILED", LISTED, "FAILED a.py::t - [XPASS(strict)] known"], True),
        (["a.py::t XFAIL"], False),
        (["a.py::t PASSED"], False),
    ],
)
def test_an_xfail_and_an_xpass_on_one_commit_are_flaky(history, other, flaky):
    history.project.write({"a.log": session("a.py::t XFAIL", totals="1 xfailed in 1s"), "b.log": session(*other)})
    history.add("a.log", "b.log", "--commit=abc")
    assert history.tests()["t"]["flaky"] == flaky
    assert ("It both xfailed and xpassed on commit abc." in history.shown()) == flaky


def test_a_session_within_captured_output_is_not_read():
    inner = session("b.py::inner FAILED", "=== short test summary info ===", "FAILED b.py::inner")
    listed = ["=== short test summary info ===", "FAILED a.py::t - real"]
    results, _ = read(
        session("a.py F", "=== FAILURES ===", "___ t ___", "--- Captured stdout call ---", inner, *listed)
    )
    assert results == {"a::t": (FAILED, "real")}


def test_a_log_that_was_cut_keeps_its_whole_lines():
    results, info = read("=== test session starts ===\n[gw0] PASSED a.py::test_one\n[gw1] PASSED a.py::test_tw")
    assert list(results) == ["a::test_one"]
    assert "no end" in info.warnings[0]


def test_other_text_is_foreign():
    with pytest.raises(NoResults):
        read("Collecting pytest\nERROR: could not install\nsrc/lib.rs::thing is unused\n")


@pytest.mark.parametrize(
    "notice", ["run-last-failure: rerun previous 1 failure", "stepcurrent: skipping 0 already run items. Running only"]
)
def test_a_second_session_is_a_retry_only_if_it_reruns_the_failures(history, notice):
    first = session("a.py::test_again FAILED", "a.py::test_matrix FAILED")
    rerun = session(notice, "a.py::test_again PASSED")
    history.project.write({"a.log": first + rerun + session("a.py::test_matrix PASSED")})
    history.add("a.log")
    assert history.counts() == {"test_again": (1, 0, 0, True), "test_matrix": (1, 1, 0, True)}


@pytest.mark.parametrize(
    "test_id, key",
    [
        ("tests/test_a.py::TestB::test_c[v1.2/x::y]", "tests.test_a.TestB::test_c[v1.2/x::y]"),
        ("tests.test_a.TestB.test_c", "tests.test_a.TestB::test_c"),
        ("tests/test_a.py", "tests.test_a"),
        ("docs/use.rst::use.rst", "docs.use.rst::use.rst"),
        ("make check V=1.5", "make check V=1.5"),
    ],
)
def test_keys_are_junit_names(test_id, key):
    assert key_of(test_id) == key
