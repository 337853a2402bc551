"""Local runs join the history by themselves."""

import os

import pytest
from support import thorough

from proctor._history import local
from proctor._model.settings import Settings
from proctor._model.summary import Attempt, Step, Summary, TestResult
from proctor._model.verdicts import count

MOODY = """
    import os, pathlib

    def test_b():
        pathlib.Path("data/scratch.txt").write_text(str(os.getpid()))
        assert "BAD" not in os.environ and pathlib.Path("data/answer.txt").read_text() == "42"
"""
BAD = {"BAD": "1"}


def git(project, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return project.command("git", *identity, *args).expect(0).output.strip()


@pytest.fixture(params=["git", "no git"])
def checkout(request, project):
    project.write({"test_a.py": MOODY, "data/answer.txt": "42"})
    if request.param == "git":
        git(project, "init", "-q", "-b", "main")
        git(project, "add", ".")
        git(project, "commit", "-qm", "start")
    return project


@pytest.mark.needs("sh", "git")
@pytest.mark.parametrize("checkout", [thorough("git"), "no git"], indirect=True)
def test_a_pass_and_a_failure_in_an_unchanged_checkout_is_flaky_and_a_failing_run_says_so(checkout, history):
    checkout.write({"test_a.py": MOODY + "    # an edit that is not committed\n"})
    assert "flaky" not in checkout.proctor("run", env=BAD).expect(1).output
    checkout.command("sh", "-c", "proctor run --json out.json > out.txt").expect(0)
    assert "known to be flaky" in checkout.proctor("run", env=BAD).expect(1).output
    assert history.counts() == {"test_b": (3, 2, 0, True)}


@pytest.mark.needs("git")
@pytest.mark.parametrize(
    "edit",
    [
        {"test_a.py": "def test_b(): assert 0"},
        thorough({"data/answer.txt": "41"}),
        thorough({"conftest.py": "import os; os.environ['BAD'] = '1'"}),
    ],
)
@pytest.mark.parametrize("checkout", ["git", thorough("no git")], indirect=True)
def test_a_test_that_an_edit_broke_is_not_flaky(checkout, history, edit):
    checkout.proctor("run").expect(0)
    assert "flaky" not in checkout.write(edit).proctor("run").expect(1).output
    assert history.counts() == {"test_b": (2, 1, 0, False)}


def test_a_fix_made_while_the_failing_run_went_on_is_no_flake(project, history):
    project.write({"test_a.py": "def test_b():\n    open(__file__, 'w').write('def test_b(): pass')\n    assert 0"})
    project.proctor("run").expect(1)
    project.proctor("run").expect(0)
    assert history.counts() == {"test_b": (2, 1, 0, False)}


@pytest.mark.needs("git")
@pytest.mark.parametrize("checkout", ["git"], indirect=True)
def test_a_clean_checkout_is_its_commit(checkout, history):
    history.add(history.junit(test_b="fail"), "--commit", git(checkout, "rev-parse", "HEAD"))
    checkout.proctor("run").expect(0)
    (test,) = history.view()["tests"]
    assert (test["id"], test["flaky"], test["by"]["branch"]["main"]["runs"]) == ("test_a.py::test_b", True, 1)


@pytest.mark.parametrize("files", [thorough(["s.json", "j.xml"]), ["j.xml", "s.json"]])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_run_counts_once_however_it_arrives(project, history, files, elsewhere):
    project.write({"test_a.py": "def test_b(): pass"})
    project.proctor("run", "--json=s.json", "--junitxml=j.xml").expect(0)
    if elsewhere:
        (project.path / ".proctor").rename(project.path / "moved")
    history.add(*files, *files, "--label=os=linux")
    (test,) = history.view()["tests"]
    assert (test["id"], test["runs"], test["by"]["os"]["linux"]["runs"]) == ("test_a.py::test_b", 1, 1)


def summary_of(number, *steps, quarantined=""):
    """A run in an unchanged checkout. Each step is the verdict of its one test, and the step's settings."""
    tests = [
        TestResult(
            id="test_a.py::test_b", verdict=v, attempts=[Attempt(verdict=v)], step=str(n), quarantined=quarantined
        )
        for n, (v, _) in enumerate(steps)
    ]
    ran = [Step(name=str(n), runner="pytest", settings=Settings(**given)) for n, (_, given) in enumerate(steps)]
    return Summary(exit_code=0, counts=count(tests), tests=tests, steps=ran, id=f"{number:03}", started=3e9 + number)


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize("verdicts", [("passed", "failed"), ("xpassed", "xfailed")])
@pytest.mark.parametrize(
    "settings, flaky",
    [({"timeout": 5}, True), ({"leaks": "kill"}, False), ({"env": {"A": "1"}}, False), ({"python": "py"}, False)],
)
def test_flaky_needs_the_same_leaks_env_and_python(history, runs, verdicts, settings, flaky):
    os.mkdir(".proctor")
    steps = [(verdicts[0], {}), (verdicts[1], settings)]
    for number, each in enumerate([steps] if runs == 1 else [steps[:1], steps[1:]]):
        local.record_run(summary_of(number, *each))
    assert history.counts() == {"test_b": (runs, int("failed" in verdicts), 0, flaky)}
    assert ("but under another" in history.shown()) == (runs == 2 and "failed" in verdicts and not flaky)


@pytest.mark.parametrize("earlier, needed", [("", 20), ("F.F", 20), ("." * 19 + "F", 59)])
def test_a_quarantined_test_may_be_let_out_once_it_has_passed_often_enough(history, earlier, needed):
    os.mkdir(".proctor")
    verdicts = [{".": "passed", "F": "failed", "s": "skipped"}[letter] for letter in f"{earlier}.s{'.' * (needed - 1)}"]
    runs = [summary_of(n, (verdict, {}), quarantined="ticket 1") for n, verdict in enumerate(verdicts)]
    for summary in runs[:-1]:
        local.record_run(summary)
    assert local.known_flaky(runs[-2]) == {}
    local.record_run(runs[-1])
    assert f"passed {needed} runs in a row" in local.known_flaky(runs[-1])["test_a.py::test_b"]
    assert local.known_flaky(summary_of(999, ("passed", {}))) == {}


def test_rounds_and_retries_are_one_run(project, history):
    suite = """
        import os, pytest

        def calls(name):
            with open(name, "a") as file:
                file.write("x")
                return file.tell()

        def test_rounds(): assert calls("a") == 1
        def test_retried(): calls("b") == 1 and os.abort()
        def test_skipped(): pytest.skip()
    """
    project.write({"test_a.py": suite}).proctor("run", "--repeat=2", "--retries=1").expect(1)
    assert history.counts() == {
        "test_rounds": (1, 1, 0, True),
        "test_retried": (1, 0, 0, True),
        "test_skipped": (1, 0, 1, False),
    }


def test_the_queue_is_bounded_and_loses_no_run(project, history):
    os.mkdir(".proctor")
    test = TestResult(id="test_a.py::test_b", verdict="passed", attempts=[Attempt(verdict="passed")])
    for n in range(100):
        local.record_run(Summary(exit_code=0, counts={}, tests=[test], id=f"{n:03}", started=2e9 + n))
        assert len(os.listdir(".proctor/history-pending")) < 40
    project.write({".proctor/history-pending/torn@.json": '{"schema":'})
    assert history.counts() == {"test_b": (100, 0, 0, False)}
    assert os.listdir(".proctor/history-pending") == []
