import json
from xml.sax.saxutils import quoteattr

import pytest
from support import Result

from proctor._cli.main import dispatch

BODIES = {
    "pass": "",
    "fail": '<failure message="assert 1 == 2"/>',
    "skip": '<skipped message="needs a GPU"/>',
    "xfail": '<skipped type="pytest.xfail" message="known"/>',
    "retry": '<flakyFailure message="assert 1 == 2"/>',
}


class History:
    """The command line, in a project of its own. It runs in this process, which saves most of these tests' time."""

    def __init__(self, project, capture):
        self._capture = capture
        self.project = project
        self.path = project.path
        self.database = project.path / ".proctor/history.sqlite"
        self._files = 0

    def junit(self, name=None, **outcomes):
        """Write a file that differs from all others. An outcome is a key of BODIES, or a failure's message."""
        self._files += 1
        bodies = {test: BODIES.get(how, f"<failure message={quoteattr(how)}/>") for test, how in outcomes.items()}
        cases = "".join(
            f'<testcase classname="test_a" name="{test}">{body}</testcase>' for test, body in bodies.items()
        )
        name = name or f"{self._files}.xml"
        stamp = f"2025-01-01T{self._files // 60:02}:{self._files % 60:02}:00"
        self.project.write({name: f'<testsuite timestamp="{stamp}">{cases}</testsuite>'})
        return name

    def command(self, *args, status=0):
        self._capture.readouterr()
        return Result(dispatch(["history", *args]), "".join(self._capture.readouterr())).expect(status).output

    def add(self, *args, status=0):
        return self.command("add", *args, status=status)

    def view(self, *text):
        file = self.path.parent / "view.json"
        self.shown(*text, "--json", str(file))
        return json.loads(file.read_text(encoding="utf-8"))

    def shown(self, *text):
        return self.command("show", *text)

    def tests(self, *text):
        """By the last part of their ids."""
        return {test["id"].partition("::")[2] or test["id"]: test for test in self.view(*text)["tests"]}

    def counts(self):
        return {name: (t["runs"], t["failures"], t["skips"], t["flaky"]) for name, t in self.tests().items()}


@pytest.fixture
def history(project, capsys, monkeypatch):
    monkeypatch.chdir(project.path)
    for name in ("GITHUB_ACTIONS", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return History(project, capsys)
