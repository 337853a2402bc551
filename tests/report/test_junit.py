import re
from xml.etree import ElementTree

import pytest
from report.builders import Run, failure, leak, summary_of

from proctor._model.summary import Attempt, Incident, JUnitOptions
from proctor._report.files import report_files, write_reports
from proctor._report.junit.draft import write_draft
from proctor._report.junit.suites import junit_xml

SUITE = {
    "pkg/test_all.py": """
        import logging, sys, pytest

        @pytest.fixture
        def bad_start(): raise OSError("no rig")

        @pytest.fixture
        def bad_end():
            yield
            raise OSError("stuck rig")

        def speak():
            print("to <stdout> \\a")
            print("to stderr", file=sys.stderr)
            logging.warning("to the log")

        def test_passes(record_property, record_testsuite_property, record_xml_attribute):
            speak()
            record_property("size", 3)
            record_testsuite_property("rig", "a&b")
            record_xml_attribute("assertions", "7")

        def test_fails():
            speak()
            assert [1] == [2]

        def test_setup(bad_start): pass
        def test_teardown(bad_end): pass
        def test_skips(): pytest.skip("no gpu")

        @pytest.mark.skip(reason="marked")
        def test_marked(): pass

        @pytest.mark.xfail(reason="known")
        def test_xfails(): assert False

        @pytest.mark.xfail(reason="mended")
        def test_xpasses(): pass

        @pytest.mark.xfail(strict=True, reason="mended")
        def test_strict(): pass

        class TestOuter:
            class TestInner:
                @pytest.mark.parametrize("text", ["a::b", "x.py/[y]"])
                def test_ids(self, text): pass
    """,
    "pkg/test_broken.py": "import absent_dependency",
    "pkg/test_optional.py": "import pytest\npytest.importorskip('absent_dependency')",
}


def xml_of(summary):
    return ElementTree.fromstring(b"".join(junit_xml(summary)))


def children(case):
    return [child.tag for child in case]


def shape(node):
    """All but times and addresses. pytest writes a skipped test's output twice, which is once here."""
    varying = ("time", "timestamp")
    attributes = {name: "" if name in varying else value for name, value in node.items() if node.tag != "testsuites"}
    text = re.sub("0x[0-9a-f]+", "", node.text or "").strip()
    return node.tag, repr(sorted(attributes.items())), text, tuple(sorted(set(map(shape, node))))


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--junit-prefix=gpu", "-ojunit_family=legacy", "-ojunit_logging=all", "-ojunit_suite_name=rig"],
        ["-ojunit_logging=out-err", "-ojunit_log_passing_tests=false", "-ojunit_duration_report=call"],
    ],
)
def test_the_file_is_what_pytest_writes(project, options):
    options = ["--continue-on-collection-errors", *options]
    project.write(SUITE).command("pytest", "--junitxml=plain.xml", *options).expect(1)
    theirs, ours = ElementTree.parse(project.path / "plain.xml").getroot(), project.run(*options).expect(1).junit
    for expected, found in zip(theirs.iter("testcase"), ours.iter("testcase"), strict=True):
        assert shape(found) == shape(expected)
    for suite in (theirs[0], ours[0]):
        del suite.attrib["tests"]  # some releases of pytest count an error in teardown as one more test
    assert shape(ours) == shape(theirs)


def test_attempts_are_children_of_one_case():
    tests = {"a::flaky": ["crashed", failure(), "passed"], "a::bad": ["timeout", failure("first"), failure("last")]}
    flaky, bad = xml_of(summary_of(tests)).iter("testcase")
    assert children(flaky) == ["flakyFailure", "flakyFailure"]
    assert [child.get("type") for child in flaky] == ["proctor.crash", "proctor.failure"]
    assert children(bad) == ["failure", "rerunFailure", "rerunFailure"]
    assert (bad[0].get("message"), bad[2].findtext("stackTrace")) == ("last", "traceback of first")


def test_fail_flaky_fails_the_case():
    [case] = xml_of(summary_of({"a::t": ["crashed", "passed"]}, settings={"fail_flaky": True})).iter("testcase")
    assert children(case) == ["failure", "flakyFailure"]


def test_what_no_test_carries_has_a_case_of_its_own():
    stuck = Incident(kind="timeout", phase="teardown", subject="a::bad", report="stuck in close()", fatal=True)
    incidents = [stuck, leak("a::ok", "sleep", fatal=True), leak("a::ok", "sleep", fatal=True), leak("a::bad", "sleep")]
    suite = xml_of(summary_of({"a::ok": "passed", "a::bad": failure(), "a::left": []}, incidents=incidents))[0]
    assert [(case.get("classname"), case.get("name"), children(case)) for case in suite] == [
        ("a", "ok", []),
        ("a", "bad", ["failure"]),
        ("a", "left", ["skipped"]),
        ("proctor", "leak: a::ok", ["error"]),
        ("proctor", "leak: a::ok (2)", ["error"]),
    ]
    assert "stuck in close()" in suite[1][0].text
    assert suite[2][0].get("message").startswith("not run")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "1", "2", "1"]


def test_each_step_and_round_is_a_suite():
    run = Run(plan="ci").step(name="build", runner="exec", state="skipped", reason="prebuilt")
    for round in (1, 2):
        run.step({"pkg.test_a.Case.test_b": "passed"}, name="unit", round=round, runner="unittest")
    suites = xml_of(run.summary())
    assert [suite.get("name") for suite in suites] == ["build (round 1)", "unit (round 1)", "unit (round 2)"]
    assert suites.find(".//skipped").get("message") == "skipped: prebuilt"
    assert (suites[1][0].get("classname"), suites[1][0].get("name")) == ("pkg.test_a.Case", "test_b")


def test_duration_report_call():
    summary = summary_of(
        {"a::t": Attempt(verdict="passed", duration=3, call_duration=1)}, junit=JUnitOptions(duration_report="call")
    )
    assert xml_of(summary).find(".//testcase").get("time") == "1.000"


def test_any_text_leaves_the_file_valid():
    text = "".join(map(chr, [*range(0x200), 0xD800, 0xDFFF, 0xFFFE, 0xFFFF, 0x10FFFF])) + "]]>&amp;"
    attributes = dict.fromkeys([text, "", "1st", "xmlns", "a:b", "a b", "time"], text)
    attempt = failure(text, output={"stdout": text}, properties=[(text, text)], xml_attributes=attributes)
    options = JUnitOptions(suite_name=text, prefix=text, family="xunit1", logging="all", properties=[(text, text)])
    [case] = xml_of(summary_of({f"{text}::{text}": [attempt, attempt]}, junit=options)).iter("testcase")
    message = case.find("failure").get("message")
    assert message.startswith("#x00#x01")
    assert "\t\n#x0B#x0C\r" in message
    assert message.endswith("#xFFFF\U0010ffff]]>&amp;")


def test_a_command_that_exits_5_fails_with_its_last_output():
    attempt = Attempt(verdict="failed", message="exited with status 5", output={"output": "no such target\n"})
    [case] = xml_of(summary_of({"make": attempt}, runner="exec", runner_status=5)).iter("testcase")
    assert case.findtext("failure") == "exited with status 5\nno such target"


def test_a_run_that_collected_nothing_says_so_and_has_no_case():
    xml = xml_of(summary_of(runner_status=5))
    assert xml.find(".//testcase") is None
    assert "collected no test" in xml.findtext("testsuite/system-err")


def test_a_step_that_collected_nothing_is_named_beside_another_that_failed():
    run = Run(plan="ci").step(name="gpu", runner_status=5).step({"a::t": "failed"}, name="unit")
    assert xml_of(run.summary())[0].find("testcase/error").get("message") == "exit status 5: nothing collected"


def test_a_bad_quarantined_test_is_skipped_even_in_a_red_run():
    crash = Incident(kind="crash", phase="call", subject="a::dies", fatal=True)
    tests = {"a::fails": failure(), "a::dies": "crashed", "a::shaky": ["crashed", "passed"], "a::bad": failure()}
    quarantined = dict.fromkeys(list(tests)[:3], ("ticket 412",))
    xml = xml_of(summary_of(tests, incidents=[crash], quarantined=quarantined, settings={"fail_flaky": True}))
    assert list(map(children, xml[0])) == [["skipped"], ["skipped"], ["flakyFailure"], ["failure"]]
    assert xml[0][0][0].attrib == {"type": "proctor.quarantined", "message": "ticket 412: assert 1 == 2"}


def annotate(text):
    return text.replace(
        'name="one" time="0.000" />', 'name="one"><properties><property name="by" /></properties></testcase>'
    )


def after_hook(tmp_path, edit, final):
    """The file at the end of a run that was green when a hook edited it."""
    path = tmp_path / "junit.xml"
    draft = write_draft(summary_of({"a::one": "passed", "a::two": "passed"}), path)
    path.write_text(edit(path.read_text()), newline="")
    write_reports(final, report_files(junitxml=path), [draft])
    return path.read_text()


def test_a_draft_that_no_hook_edited_is_written_anew(tmp_path):
    final = summary_of({"a::one": "passed", "a::two": "passed"}, duration=7)
    assert after_hook(tmp_path, str, final) == b"".join(junit_xml(final)).decode()


@pytest.mark.parametrize("edit", [annotate, lambda text: text + "<!-- signed -->", lambda text: "not XML"])
def test_a_hooks_edit_stays_byte_for_byte_while_the_outcome_stands(tmp_path, edit):
    green = {"a::one": "passed", "a::two": "passed"}
    expected = edit(b"".join(junit_xml(summary_of(green))).decode())
    assert after_hook(tmp_path, edit, summary_of(green, duration=7)) == expected


def test_what_goes_wrong_after_a_hooks_edit_is_added_to_it(tmp_path):
    stuck = Incident(kind="timeout", phase="shutdown", detail="no exit after 1m", fatal=True)
    final = Run(plan="ci").step({"a::one": "failed", "a::two": "passed"}, incidents=[stuck])
    final.step({"b::late": "passed"}, name="later")
    first, later = ElementTree.fromstring(after_hook(tmp_path, annotate, final.summary()))
    assert [(case.get("name"), children(case)) for case in first] == [
        ("one", ["properties", "failure"]),
        ("two", []),
        ("timeout in shutdown", ["error"]),
    ]
    assert [first.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert (later.get("name"), later.get("tests")) == ("later", "1")


@pytest.mark.parametrize(
    "edit", [lambda text: text[:90], lambda text: "", lambda text: "<other/>", lambda text: "<testsuite/>"]
)
def test_no_edit_hides_that_the_run_went_red_afterwards(tmp_path, edit):
    final = summary_of({"a::one": "passed", "a::two": "passed"}, runner_status=3)
    assert ElementTree.fromstring(after_hook(tmp_path, edit, final)).find(".//testcase/error") is not None
