"""pytest's logs. Where it can be, the oracle is the JUnit file that pytest wrote in the same run."""

import io

import pytest

from proctor._history.encoding import as_text, marked_encoding
from proctor._history.identity import key_of
from proctor._history.junit import read_junit
from proctor._history.logs import read_log
from proctor._history.results import FAILED, PASSED, RETRIED, SKIPPED, Foreign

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
    facts = read_log(as_text(io.BytesIO(data), marked_encoding(data)), lambda results, ids: found.extend(results))
    return {key: (outcome, message) for key, outcome, message, _ in found}, facts


def session(*lines, totals="1 failed in 0.10s"):
    return "\n".join(["=== test session starts ===", *lines, f"=== {totals} ===", ""])


@pytest.mark.parametrize(
    "options",
    ["-v", "-vv -rA --color=yes", "-q -rA", "-v -s", "-v -o log_cli=1 --tb=line", "-v -n2 --dist loadgroup"],
)
def test_a_real_log_says_what_its_junit_file_says(project, options):
    folder = "my tests" if "-rA" in options else "tests"
    project.write({"pytest.ini": "[pytest]", f"{folder}/test_a.py": SUITE})
    log = project.command("pytest", "--junitxml=j.xml", *options.split(), env={"COLUMNS": "100"}).expect(1).output
    expected = []
    with open(project.path / "j.xml", "rb") as file:
        read_junit(file, lambda results, ids: expected.extend(results))
    assert len(expected) == 23
    found = {key: (outcome, message.partition("\n")[0]) for key, (outcome, message) in read(log)[0].items()}
    assert found == {key: (outcome, message.partition("\n")[0]) for key, outcome, message, _ in expected}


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
    results, facts = read(text)
    assert (results, facts.cut_short) == ({"a::test_b": (FAILED, "")}, False)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-8-sig", "cp1252"])
def test_a_log_from_windows(encoding):
    text = session("tests\\a.py::test_größe SKIPPED (no GPU) [100%]").replace("\n", "\r\n")
    assert read(text, encoding)[0] == {"tests.a::test_größe": (SKIPPED, "no GPU")}


@pytest.mark.parametrize(
    "lines, outcome",
    [
        (["a.py::t RERUN [100%]", "a.py::t PASSED [100%]"], PASSED | RETRIED),
        (["a.py::t RERUN [100%]", "a.py::t FAILED [100%]"], FAILED),
        (["[gw0] [1/1] RERUN a.py::t"], FAILED),
        (["a.py::t <- ../base.py XPASS (why) [100%]"], PASSED),
        (["a.py::t SUBFAILED(i=1) [100%]", "a.py::t PASSED [100%]"], FAILED),
        (["[gw0] [100%] [m] (i=1) SUBFAIL a.py::t", "[gw0] [100%] PASSED a.py::t"], FAILED),
        (["a.py::t Fatal Python error: Segmentation fault"], FAILED),
    ],
)
def test_verdicts(lines, outcome):
    assert [(key, found) for key, (found, _) in read(session(*lines))[0].items()] == [("a::t", outcome)]


def test_a_log_of_dots_gives_its_reruns_and_says_that_passes_are_unnamed():
    lines = ["a.py R..", "=== rerun test summary info ===", "RERUN a.py::t"]
    results, facts = read(session(*lines, totals="2 passed, 1 rerun in 1.00s"))
    assert (results, facts.unnamed_passes) == ({"a::t": (PASSED | RETRIED, "")}, True)


def test_a_session_within_captured_output_is_not_read():
    inner = session("b.py::inner FAILED", "=== short test summary info ===", "FAILED b.py::inner")
    listed = ["=== short test summary info ===", "FAILED a.py::t - real"]
    results, _ = read(
        session("a.py F", "=== FAILURES ===", "___ t ___", "--- Captured stdout call ---", inner, *listed)
    )
    assert results == {"a::t": (FAILED, "real")}


def test_a_log_that_was_cut_keeps_its_whole_lines():
    results, facts = read("=== test session starts ===\n[gw0] PASSED a.py::test_one\n[gw1] PASSED a.py::test_tw")
    assert (list(results), facts.cut_short) == (["a::test_one"], True)


def test_other_text_is_foreign():
    with pytest.raises(Foreign):
        read("Collecting pytest\nERROR: could not install\nsrc/lib.rs::thing is unused\n")


def test_a_second_session_is_a_retry_only_if_it_reruns_the_failures(history):
    first = session("a.py::test_again FAILED", "a.py::test_matrix FAILED")
    rerun = session("run-last-failure: rerun previous 1 failure", "a.py::test_again PASSED")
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
