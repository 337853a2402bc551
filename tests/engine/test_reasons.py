"""A run that is not green says why, also where no test has failed."""

from xml.etree import ElementTree

import pytest
from support import thorough

PASSES = {"test_a.py": "import lib\ndef test_a(): pass", "lib.py": "def unused():\n    a = 1\n    return a"}
FORCES_FAILURE = """
    def pytest_sessionfinish(session):
        if not hasattr(session.config, "workerinput"):
            session.exitstatus = 1
"""


@pytest.mark.parametrize("mode", [[], thorough(["-n", "2"])])
@pytest.mark.parametrize(
    ("conftest", "args", "status", "reason"),
    [
        ("", ["--cov=lib", "--cov-fail-under=90"], 1, "90"),
        ("import absent_module", [], 4, "absent_module"),
        ("", ["no/such/folder"], 4, "no/such/folder"),
        ("", ["--no-such-option"], 4, "unrecognized arguments: --no-such-option"),
        ("import pytest\ndef pytest_collection_modifyitems(): pytest.exit('no database', 7)", [], 7, "no database"),
        (FORCES_FAILURE, [], 1, "though none of its tests failed"),
    ],
    ids=["coverage", "conftest", "path", "option", "exit", "hook"],
)
def test_the_summary_and_junit_give_the_reason(project, mode, conftest, args, status, reason):
    project.unused_plugins.remove("pytest_cov")
    result = project.write(PASSES | {"conftest.py": conftest}).run(*mode, *args).expect(status)
    assert reason in result.summary["reason"]
    assert reason in ElementTree.tostring(result.junit, encoding="unicode")


@pytest.mark.needs("rlimits")
def test_too_few_descriptors_for_the_workers_are_refused_in_a_line(project):
    result = project.write(PASSES).command("sh", "-c", "ulimit -n 40; exec proctor run -n 16").expect(4)
    assert "raise `ulimit -n`" in result.output


def test_the_debug_log_has_events_and_decisions_and_no_secret(project):
    project.write({"test_a.py": "import os\ndef test_a(): assert os.environ['API_TOKEN'] == ''"})
    project.run(env={"PROCTOR_DEBUG": "1", "API_TOKEN": "tok-8f3a91c2d7"}).expect(1)
    (log,) = project.path.glob(".proctor/runs/*/debug.log")
    assert "GiveTests" in log.read_text()
    assert "TestEnded" in log.read_text()
    assert "tok-8f3a91c2d7" not in log.read_text()
