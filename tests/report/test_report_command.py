import json
from xml.etree import ElementTree

import msgspec
import pytest
from report.builders import failure, summary_of

from proctor._model.errors import UsageError
from proctor._report.files import report_files, write_reports
from proctor._store.runs import load_summary


def test_a_recorded_run_is_shown_in_full_and_written_again(project):
    project.write({"test_a.py": "def test_bad():\n    print('marker', 42)\n    assert 6 * 7 == 41\n"})
    first = project.run().expect(1)
    shown = project.proctor("report", "--json", "a.json", "--junitxml", "a.xml", "--html", "a.html").expect(0).output
    assert "6 * 7" in shown
    assert "marker 42" in shown
    assert shown.splitlines()[-1] == first.output.splitlines()[-1]
    assert json.loads(project.read("a.json")) == first.summary
    assert ElementTree.canonicalize(project.read("a.xml")) == ElementTree.canonicalize(
        ElementTree.tostring(first.junit)
    )
    assert "<html" in project.read("a.html")
    for run in (first.summary["id"], "a.json"):
        assert project.proctor("report", run).expect(0).output == shown


@pytest.mark.needs("posix files")
def test_a_summary_with_only_the_contracts_fields_serves(project):
    test = {"id": "a.py::t", "verdict": "crashed", "flaky": False, "attempts": [{"verdict": "crashed"}]}
    summary = {"schema": "proctor.run/1", "exit_code": 1, "counts": {"crashed": 1}, "tests": [test], "incidents": []}
    project.write({"s.json": json.dumps(summary)})
    assert "crashed: a.py::t" in project.proctor("report", "s.json").expect(0).output
    only_xml = project.proctor("report", "s.json", "--junitxml", "/dev/stdout").expect(0).output
    assert ElementTree.fromstring(only_xml).find(".//testcase/error") is not None


@pytest.mark.parametrize("args", [[], ["absent"], ["--json"], ["torn.json"]])
def test_bad_input_is_one_line(project, args):
    [line] = project.write({"torn.json": '{"schema": '}).proctor("report", *args).expect(4).output.splitlines()
    assert line.startswith("proctor: error: ")


@pytest.mark.needs("linux tools")
def test_a_file_that_cannot_be_written_does_not_cost_the_others(tmp_path):
    summary = summary_of({"a::t[\udcff]": failure()})
    full = report_files(json="/dev/full")
    with pytest.raises(UsageError, match="cannot write /dev/full: No space left"):
        write_reports(summary, report_files(json=tmp_path / "new/s.json", junitxml=tmp_path / "j.xml") + full)
    assert load_summary(tmp_path / "new/s.json").tests[0].id == "a::t[\\udcff]"
    assert ElementTree.parse(tmp_path / "j.xml").find(".//failure") is not None


def test_a_green_run_loads_no_heavy_library(project):
    project.write({"s.json": msgspec.json.encode(summary_of({"a::t": "passed"})).decode()})
    code = """if True:
        import sys
        from proctor._store.runs import load_run
        from proctor._report import files
        from proctor._report.terminal import closing, console
        files.write_reports(load_run("s.json"), files.report_files(json="a.json", junitxml="a.xml"))
        closing.print_closing(load_run("s.json"), console.Terminal(sys.stdout))
        print(sorted({"xml", "jinja2", "pytest"} & set(sys.modules)))
    """
    assert project.command("python", "-c", code).expect(0).output.splitlines()[-1] == "[]"
