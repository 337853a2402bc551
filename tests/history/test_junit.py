"""JUnit as the common tools write it, and as it arrives when something went wrong."""

import io

import pytest

from proctor._history.readers.files import Document
from proctor._history.readers.formats import read_document
from proctor._history.results import FAILED, MAYBE_XPASSED, PASSED, RETRIED, SKIPPED, XFAILED, NoResults, Refused


def read(data):
    found, data = [], data if isinstance(data, bytes) else data.encode()
    read_document(Document("a.xml", lambda: io.BytesIO(data), named=True), lambda results, *_: found.extend(results))
    return [(key, outcome & ~MAYBE_XPASSED, message) for key, outcome, message, _ in found]


@pytest.mark.parametrize(
    "case, expected",
    [
        ('<testcase classname="a.B" name="c" time="1,234.56"/>', ("a.B::c", PASSED, "")),
        ('<testcase name="c"/>', ("suite::c", PASSED, "")),
        ('<testcase classname="" name="tests.test_a"><error message="m"/></testcase>', ("tests.test_a", FAILED, "m")),
        ('<testcase classname="c" name="c" status="notrun"/>', ("c", SKIPPED, "")),
        (
            '<testcase name="c"><failure>\n  text</failure><system-out>o</system-out></testcase>',
            ("suite::c", FAILED, "text"),
        ),
        ('<testcase name="c"><rerunFailure message="a"/><failure message="b"/></testcase>', ("suite::c", FAILED, "a")),
        (
            '<testcase name="c"><failure type="flaky failure" message="x"/><flakyFailure message="a"/></testcase>',
            ("suite::c", PASSED | RETRIED, "a"),
        ),
        ('<testcase name="c"><rerun message="a"/><rerun message="b"/></testcase>', ("suite::c", PASSED | RETRIED, "a")),
        ('<testcase name="c"><rerun message="a"/><failure message="b"/></testcase>', ("suite::c", FAILED, "b")),
        ('<testcase name="c"><rerun message="a"/><skipped message="b"/></testcase>', ("suite::c", FAILED, "a")),
        ('<testcase name="c"><skipped type="proctor.quarantined" message="a"/></testcase>', ("suite::c", FAILED, "a")),
        ('<testcase name="c"><skipped type="XFAIL" message="a"/></testcase>', ("suite::c", XFAILED, "")),
        ('<testcase classname="a" name="adds (n=2)"><failure/></testcase>', ("a::adds (n=2)", FAILED, "")),
        ('<testcase classname="test" name="test_b"/>', ("test::test_b", PASSED, "")),
        ('<testcase name="c"><flakyError message="a"/></testcase>', ("suite::c", PASSED | RETRIED, "a")),
        ('<testcase name="c"><skipped message="a"/><error message="b"/></testcase>', ("suite::c", FAILED, "b")),
        ('<testcase name="c"><skipped type="pytest.xfail" message="a"/></testcase>', ("suite::c", XFAILED, "")),
        ("<testcase name='c'><error message='failed on setup with \"a\"'/></testcase>", ("suite::c", FAILED, "a")),
        ('<testcase name="c"><system-out><failure/>\x1b[0m</system-out></testcase>', ("suite::c", PASSED, "")),
        ('<testcase classname="a" name="test_b[x@y]@gpu"/>', ("a::test_b[x@y]", PASSED, "")),
        ('<testsuite name="in"><testsuite name="most"/><testcase name="c"/></testsuite>', ("in::c", PASSED, "")),
    ],
)
def test_one_case(case, expected):
    assert read(f'<testsuites tests="9"><testsuite name="suite" tests="0">{case}</testsuite></testsuites>') == [
        expected
    ]


@pytest.mark.parametrize(
    "reason, outcome",
    [
        ("Unable to find executable", FAILED),
        ("Required Files Missing", FAILED),
        ("Fixture dependency failed", FAILED),
        ("SKIP_RETURN_CODE=77", SKIPPED),
        ("SKIP_REGULAR_EXPRESSION_MATCHED", SKIPPED),
    ],
)
def test_what_ctest_could_not_start_has_failed(reason, outcome):
    case = f'<testcase name="c" classname="c" status="notrun"><skipped message="{reason}"/></testcase>'
    assert read(f"<testsuite>{case}</testsuite>") == [("c", outcome, reason)]


@pytest.mark.parametrize("subtest", ["(size=1)", "[a.b msg] (x=1.5)", "[only]", "(&lt;subtest&gt;)"])
@pytest.mark.parametrize("suite, file", [("test_io.Files-20250101000000", ""), ("test_io.Files", "test_io.py")])
def test_a_failed_subtest_of_unittest_xml_reporting_is_its_test(subtest, suite, file):
    case = f'<testcase classname="test_io.Files" name="test_sizes {subtest}" file="{file}"><failure/></testcase>'
    assert read(f'<testsuite name="{suite}">{case}</testsuite>') == [("test_io.Files::test_sizes", FAILED, "")]


def test_node_tests_are_told_apart_by_file_and_suite():
    def case(name, body="", file=""):
        return f'<testcase name="{name}" classname="test" file="{file}">{body}</testcase>'

    nested = f'<testsuite name="cart">{case("a", "<failure/>")}<testsuite name="in">{case("a")}</testsuite></testsuite>'
    todo = case("later", '<skipped type="todo"/><failure/>')
    namesakes = case("b", "<failure/>") + case("b") + case("b", file="/ci/work/b.test.js")
    assert [result[:2] for result in read(f"<testsuites>{nested}{todo}{namesakes}</testsuites>")] == [
        ("cart::a", FAILED),
        ("cart::in::a", PASSED),
        ("later", SKIPPED),
        ("b", FAILED),
        ("b #2", PASSED),
        ("b.test.js::b", PASSED),
    ]


@pytest.mark.parametrize("second_job, flaky", [("linux", True), ("windows", False)])
def test_an_xfail_and_a_pass_in_junit_are_flaky_only_under_the_same_labels(history, second_job, flaky):
    history.add(history.junit(test_b="pass"), "--commit=abc", "--label=job=linux")
    history.add(history.junit(test_b="xfail"), "--commit=abc", f"--label=job={second_job}")
    assert history.counts() == {"test_b": (2, 0, 0, flaky)}


def test_what_is_no_result_is_left_out():
    not_run = '<testcase classname="a" name="b"><skipped type="proctor.not_run" message="m"/></testcase>'
    gate = '<testcase classname="proctor" name="gate"><error/></testcase>'
    assert read(f'<testsuite>{not_run}{gate}<testcase time="0"/></testsuite>') == []


@pytest.mark.parametrize(
    "declared, actual",
    [
        ("utf-8", "utf-8-sig"),
        ("utf-8", "utf-16"),
        ("utf-16", "utf-16-be"),
        ("utf-16", "utf-8"),
        ("utf-32", "utf-32"),
        ("windows-1252", "cp1252"),
        ("GB18030", "gb18030"),
    ],
)
def test_encodings(declared, actual):
    text = f'<?xml version="1.0" encoding="{declared}"?>\r\n<testsuite><testcase name="größe"/></testsuite>\r\n'
    assert read(text.encode(actual)) == [("größe", PASSED, "")]


@pytest.mark.parametrize(
    "text, reason",
    [
        ('<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite/>', "entity declarations"),
        ('<!DOCTYPE testsuite [<!ENTITY % a SYSTEM "a.dtd">%a;]><testsuite/>', "entity declarations"),
        ('<testsuite><testcase name="a"/>', "torn"),
        ("<testsuite/><testsuite/>", "not well-formed"),
        ("<testsuite>" + "<a>" * 1000, "nest"),
        ('<?xml version="1.0" encoding="rot13"?><testsuite/>', "encoding"),
        pytest.param('<testsuite name="' + "x" * (17 << 20), "longer than", id="endless tag"),
    ],
)
def test_refusals(text, reason):
    with pytest.raises(Refused, match=reason):
        read(text)


def test_other_xml_is_foreign():
    with pytest.raises(NoResults, match="<coverage>"):
        read("<coverage><testsuite/></coverage>")


def test_a_test_that_is_listed_twice_counts_once(history):
    def suite(**tests):
        body = {"P": "", "F": "<failure/>", "S": "<skipped/>"}
        cases = (f'<testcase classname="a" name="{n}">{body[o]}</testcase>' for n, each in tests.items() for o in each)
        return f"<testsuite>{''.join(cases)}</testsuite>"

    first = suite(teardown="FF", retried="FP", rerun_plugin="PPF", twice="PP", then_skipped="FS", matrix="F")
    history.project.write({"a.xml": f"<testsuites>{first}{suite(matrix='P')}</testsuites>"})
    history.add("a.xml")
    assert history.counts() == {
        "teardown": (1, 1, 0, False),
        "retried": (1, 0, 0, True),
        "rerun_plugin": (1, 1, 0, False),
        "twice": (1, 0, 0, False),
        "then_skipped": (1, 1, 0, False),
        "matrix": (1, 1, 0, True),
    }


def test_batches_of_new_and_known_tests_keep_their_own_outcomes(history):
    def write(name, numbers):
        cases = (f'<testcase name="t{n}">{"" if n % 9973 else "<failure/>"}</testcase>' for n in numbers)
        history.project.write({name: f"<testsuite>{''.join(cases)}</testsuite>"})
        return name

    history.add(write("few.xml", range(49_000, 51_000)), write("many.xml", range(70_000)))
    tests = history.tests()
    assert len(tests) == 70_000
    assert {name for name, test in tests.items() if test["runs"] == 2} == {f"t{n}" for n in range(49_000, 51_000)}
    assert {name for name, test in tests.items() if test["failures"]} == {f"t{n}" for n in range(0, 70_000, 9973)}
