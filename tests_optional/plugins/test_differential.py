"""Each plugin's suite runs under pytest and under proctor. Status, verdicts and what is left behind must agree.

By default each plugin is tried in the way that is hardest on it. `-m ''` tries all five.
"""

import re
from xml.etree import ElementTree

import pytest
from plugin_suites import SUITES
from support import REPOSITORY, thorough

STUCK = "import pytest, time\n@pytest.mark.timeout(0.3, func_only=True)\ndef test_middle(): time.sleep(100)"
DIES = "import os\ndef test_middle(): os.abort()"
FAILS = "def test_middle(): assert False"
WORKERS = ["-n", "2", "--dist", "loadfile"]

# For pytest, and then for proctor: the options, and a module that runs between the suite's two.
WAYS = {
    "serial": (([], ""), ([], "")),
    "workers": ((WORKERS, ""), (WORKERS, "")),
    "isolated": (([], ""), (["--isolate", "module"], "")),
    "timeout": (([], STUCK), ([], STUCK)),
    "crash": (([], FAILS), ([], DIES)),  # pytest would not outlive it, so there the test only fails
}
HARDEST = {
    "pytest-django": "workers",
    "pytest-order": "isolated",
    "pytest-split": "isolated",
    "pytest-xdist": "workers",
}


def verdicts(junit):
    words = {"failure": "failed", "error": "failed", "skipped": "skipped"}
    return {
        (case.get("classname"), case.get("name")): {words[each.tag] for each in case if each.tag in words}
        for case in junit.iter("testcase")
    }


def prepare(project_with, folder, plugin, middle):
    suite = SUITES[plugin]
    project = project_with(folder, plugin, *suite.needs, "pytest-timeout", "pytest-xdist")
    return project.write({"test_a.py": suite.tests, "test_m.py": middle, "test_z.py": suite.tests} | suite.files)


@pytest.mark.parametrize(
    ("plugin", "way"),
    [(name, way) if way == HARDEST.get(name, "crash") else thorough(name, way) for name in SUITES for way in WAYS],
)
def test_proctor_agrees_with_pytest(tmp_path, project_with, plugin, way):
    suite, ((their_options, their_middle), (our_options, our_middle)) = SUITES[plugin], WAYS[way]
    their_options = their_options if suite.works_under_xdist else []
    theirs = prepare(project_with, "theirs", plugin, their_middle)
    ours = prepare(project_with, "ours", plugin, our_middle)
    expected = theirs.command("pytest", *their_options, *suite.arguments.split(), "--junitxml", tmp_path / "theirs.xml")
    assert expected.status in (0, 1), expected.output
    found = ours.run(*our_options, *suite.arguments.split()).expect(expected.status)
    assert verdicts(found.junit) == verdicts(ElementTree.parse(tmp_path / "theirs.xml")), found.output
    assert suite.observe(ours, found.output) == suite.observe(theirs, expected.output), found.output
    assert [each["kind"] for each in found.incidents()] == [way] * (way in ("timeout", "crash")), found.output


def test_the_manual_lists_these_plugins():
    table = (
        (REPOSITORY / "docs/plugins.md").read_text().partition("## Plugins that are tested")[2].partition("\n## ")[0]
    )
    rows = re.findall(r"^\| ([a-z, -]+) \|", table, re.MULTILINE)[1:]
    assert sorted(name for row in rows for name in row.split(", ")) == sorted(SUITES)
