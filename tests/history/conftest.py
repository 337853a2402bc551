import json
from xml.sax.saxutils import quoteattr

import pytest

BODIES = {
    "pass": "",
    "fail": '<failure message="assert 1 == 2"/>',
    "skip": '<skipped message="needs a GPU"/>',
    "retry": '<flakyFailure message="assert 1 == 2"/>',
}


class History:
    """The real command, in a project of its own."""

    def __init__(self, project):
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

    def add(self, *args, status=0):
        result = self.project.proctor("history", "add", *args).expect(status)
        assert "Traceback" not in result.output
        return result.output

    def view(self, *text):
        return json.loads(self.project.proctor("history", "show", *text, "--json", "/dev/stdout").expect(0).output)

    def shown(self, *text):
        return self.project.proctor("history", "show", *text).expect(0).output

    def tests(self, *text):
        """By the last part of their ids."""
        return {test["id"].partition("::")[2] or test["id"]: test for test in self.view(*text)["tests"]}

    def counts(self):
        return {name: (t["runs"], t["failures"], t["skips"], t["flaky"]) for name, t in self.tests().items()}


@pytest.fixture
def history(project):
    return History(project)
