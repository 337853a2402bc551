import io
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt
from report.builders import Run, closing, failure, leak, summary_of
from support import REPOSITORY

from proctor._report.terminal.console import Terminal

FORGED = "::error title=forged::x\n  ::add-mask::forged\nsee ##[warning]forged"


def obeyed(log):
    """The commands that GitHub's runner would act on, as (name, properties, message)."""
    commands, token = [], None
    for line in re.split("\r\n|\r|\n", log):
        if not (found := re.match(r"\s*::([^: ]+) ?(.*?)::(.*)", line) or re.search(r"##\[(\w+) ?(.*?)](.*)", line)):
            continue
        name, fields, message = found.groups()
        if token:
            token = None if name == token else token
        elif name == "stop-commands":
            token = message
        else:
            commands.append((name, dict(pair.split("=", 1) for pair in fields.split(",") if pair), message))
    assert token is None, "commands stay stopped for the rest of the step"
    return commands


def test_a_real_run_folds_modules_and_points_at_the_failing_line(project):
    project.write({"sub/pytest.ini": "", "sub/test_a.py": "def test_ok(): pass"})
    project.write({"sub/test_b.py": "def test_bad():\n    total = 1\n    assert total == 2\n"})
    env = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(project.path)}
    result = project.run("--isolate", "module", cwd=project.path / "sub", env=env).expect(1)
    commands = obeyed(result.output)
    assert [name for name, _, _ in commands] == ["group", "endgroup", "group", "endgroup", "error"]
    assert "test_a.py" in commands[0][2]
    assert "test_b.py" in commands[2][2]
    assert commands[-1][1] == {"file": "sub/test_b.py", "line": "3", "title": "failed%3A test_b.py%3A%3Atest_bad"}
    assert result.output.splitlines()[-1].startswith("proctor: red")


def test_groups_never_nest(github):
    stream = io.StringIO()
    terminal = Terminal(stream)
    for title in ("build\n::error::forged", "test"):
        with terminal.section(title):
            assert terminal.group_marks("test_a.py") is None
    assert [name for name, _, _ in obeyed(stream.getvalue())] == ["group", "endgroup"] * 2


def test_a_jobs_output_is_obeyed_and_what_proctor_quotes_is_not(github):
    stream = io.StringIO()
    terminal = Terminal(stream)
    with terminal.section(None):
        terminal.say(f"slow\n{FORGED}\r::error::x\n\u3000::error::x")
        terminal.echo(b"::add-mask::meant\n")
    terminal.print(FORGED)
    assert obeyed(stream.getvalue()) == [("add-mask", {}, "meant")]
    assert obeyed(terminal.notice(f"slow\n{FORGED}")) == []


def test_tests_and_plugins_are_obeyed(project):
    hook = "def pytest_terminal_summary(terminalreporter): terminalreporter.write_line('::notice::from a plugin')"
    project.write({"conftest.py": hook, "test_a.py": "def test_a(): print('\\n::add-mask::hunter2')"})
    output = project.run("-s", env={"GITHUB_ACTIONS": "true"}).expect(0).output
    assert obeyed(output) == [("add-mask", {}, "hunter2"), ("notice", {}, "from a plugin")]


@pytest.mark.needs("sh")
@pytest.mark.parametrize(
    ("args", "status", "first_line"),
    [
        (["exec", "--repeat", "2", "--", "sh", "-c", "echo data; exit 3"], 3, "data"),
        (["run", "--collect-only", "-q", "--require", "cpus>=1"], 2, "test_a.py::test_a"),
    ],
)
def test_the_stdout_of_a_command_or_a_listing_holds_nothing_of_proctors(project, args, status, first_line):
    project.write({"test_a.py": "def test_a(): pass", "test_b.py": "import absent"})
    with open(project.path / "out", "wb") as out:
        result = project.proctor(*args, env={"GITHUB_ACTIONS": "true"}, stdout=out).expect(status)
    assert project.read("out").splitlines()[0] == first_line
    assert not re.search("^(::|proctor|--- )", project.read("out"), re.M)
    assert "error" in [name for name, _, _ in obeyed(result.output)]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("lib/a,b.py", {"file": "sub/lib/a%2Cb.py", "line": "9"}),
        ("/project/other.py", {"file": "other.py", "line": "9"}),
        ("/usr/lib/python3/subprocess.py", {"file": "sub/test_a.py"}),
        ("../.venv/lib/site-packages/x.py", {"file": "sub/test_a.py"}),
    ],
)
def test_an_annotation_points_into_the_repository(github, file, expected):
    summary = summary_of({"test_a.py::t": failure(f"100%\n{FORGED}", file=file, line=9)}, root="/project/sub")
    [(level, fields, message)] = obeyed(closing(summary))
    assert (level, fields) == ("error", expected | {"title": "failed%3A test_a.py%3A%3At"})
    assert message == "100%25%0A" + FORGED.replace("\n", "%0A").replace("##[", "##\\[")


def test_annotations_keep_within_the_limits(github):
    tests = {f"a.py::t{n}": failure("x" * 10_000) for n in range(25)} | {"a.py::shaky": ["crashed", "passed"]}
    commands = obeyed(closing(summary_of(tests, incidents=[leak("a.py::t1", "sleep")])))
    assert [name for name, _, _ in commands] == ["error"] * 10 + ["warning"] * 2
    assert "16 more" in commands[9][2]
    assert max(len(message) for _, _, message in commands) < 4096


@pytest.mark.parametrize("fields", [{"runner_status": 3}, {"settings": {"min_ran": 2}}])
def test_a_run_that_is_not_green_always_has_an_error(github, fields):
    assert [name for name, _, _ in obeyed(closing(summary_of({"a::t": "passed"}, **fields)))] == ["error"]


def test_markup_stays_text_in_the_step_summary(github):
    text = "a|b <img src=x> **c** `d` [e](http://f) \\ &lt; </details>"
    tests = {f"a.py::t[{text}]": failure(text, detail=f"```\n{text}\n````\n# g")}
    closing(Run(plan=text).step(tests, name=text).summary())
    page = MarkdownIt("commonmark").enable("table").render(github.read_text())
    tags = set(re.findall(r"<(\w+)", page))
    assert tags == {"h3", "p", "table", "thead", "tbody", "tr", "th", "td", "details", "summary", "code", "pre"}
    assert page.count("</details>") == 1
    assert page.count("<td>a|b &lt;img src=x&gt; **c** `d` [e](http://f) \\ &amp;lt; &lt;/details&gt;</td>") == 3


def test_the_step_summary_never_outgrows_its_limit(github):
    summary = summary_of({f"a.py::t{n}": failure("\U0001f600" * 20_000) for n in range(40)})
    for _ in range(25):
        closing(summary)
    assert github.stat().st_size <= 1 << 20
    assert "The rest is left out" in github.read_text()


def test_a_step_summary_that_cannot_be_written_is_only_a_note(github):
    github.mkdir()
    note, verdict = closing(summary_of({"a::t": "passed"})).splitlines()
    assert "cannot write the step summary" in note
    assert verdict.startswith("proctor: green")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_example_workflows_pass_actionlint():
    folder = REPOSITORY / "examples/github"
    workflows = [folder / "gpu-runner.yml", folder / "shards.yml"]
    subprocess.run(["actionlint", "-config-file", folder / "actionlint.yaml", *workflows], check=True)


def test_an_error_message_that_quotes_a_name_starts_no_command(project):
    output = project.proctor("report", FORGED, env={"GITHUB_ACTIONS": "true"}).expect(4).output
    assert "no such file" in output
    assert obeyed(output) == []
