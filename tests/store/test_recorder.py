import copy
import json
import shlex

import msgspec
import pytest

from proctor._model import events
from proctor._model.job import Job
from proctor._model.settings import Override, Settings
from proctor._model.summary import Artifact, Attempt, Incident, Machine, Process, Step
from proctor._store.masking import Masker
from proctor._store.recorder import Recorder
from proctor._store.runs import load_run

KEY = "-----BEGIN-----\nfakeLineOne+0123456789\nfakeLineTwo/0123456789é\n-----END-----"
ENVIRONMENT = {"API_TOKEN": "fakeToken0123456789abcdef", "SIGNING_KEY": KEY, "AWS_SECRET": "/fakeSlash'0123456789"}


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


def record(*happenings, environment=ENVIRONMENT, step=None):
    start = events.RunStarted(events.JOURNAL_FORMAT, "id", "1", "run", None, 0.0, "/", None, None, Machine())
    recorder = Recorder(start, True, environment)
    for event in (events.StepStarted(step or Step(runner="pytest")), *happenings):
        recorder.record(event)
    return recorder


def finish(recorder):
    """The summary, which the journal must agree with, and all that is on disk."""
    recorder.record(events.RunEnded(1.0))
    summary = recorder.finish()
    stored = "".join(path.read_text(encoding="utf-8") for path in recorder.directory.iterdir())
    (recorder.directory / "summary.json").unlink()
    assert load_run(None) == summary
    return summary, stored


@pytest.mark.parametrize("name", ENVIRONMENT)
@pytest.mark.parametrize("spell", [str, repr, ascii, json.dumps, shlex.quote, lambda text: text.replace("\n", "\nE  ")])
def test_a_secret_is_masked_however_it_is_spelt(name, spell):
    assert "fake" not in Masker(ENVIRONMENT)(f"got {spell(ENVIRONMENT[name])} instead")


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("left `client --db-password=x -v` running", "left `client --db-password=*** -v` running"),
        ("client --token 'a b' up", "client --token '***' up"),
        ("Command '['client', '--api-key', 'x', 'up']' died", "Command '['client', '--api-key', '***', 'up']' died"),
        ("redis://app:p@ss@cache/0", "redis://app:***@cache/0"),
        ("docker run -e DB_PASSWORD=x db", "docker run -e DB_PASSWORD=*** db"),
        ("assert 'fakeToken012...456789abcdef' == 1", "assert '***...***' == 1"),
        ("::add-mask::made-later\nusing made-later", "::add-mask::***\nusing ***"),
        ("curl -H 'Authorization: Bearer abc.def-123' up", "curl -H 'Authorization: Bearer ***' up"),
        ("curl -H 'X-Api-Key: abcdef' up", "curl -H 'X-Api-Key: ***' up"),
        ("psql 'host=db password=x user=me'", "psql 'host=db password=*** user=me'"),
        ("GET /a?page=2&access_token=x&sort=up", "GET /a?page=2&access_token=***&sort=up"),
        ("bad byte \udcff", "bad byte \\udcff"),
    ],
)
def test_secrets_are_also_known_by_their_place(text, masked):
    assert Masker(ENVIRONMENT)(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "x --tokenizer bert --max-tokens 5 --token-file t",
        "x --token -v",
        "http://h:80/a@b",
        "log_in(password=given, n=1)",
    ],
)
def test_other_text_stays(text):
    assert Masker(ENVIRONMENT)(text) == text


def test_a_variable_that_names_a_file_is_no_secret(tmp_path):
    assert Masker({"SSH_AUTH_SOCK": str(tmp_path)})(str(tmp_path)) == str(tmp_path)


def test_arguments_and_settings_are_masked():
    args = ["--db-password=pw", "--token", "fakeArgument", "--url=db://app:fakeUrl@db", "-k", "token"]
    step = Step(runner="pytest", args=args, settings=Settings(env={"PASSWORD": "pw", "COLOR": "red"}))
    summary, stored = finish(record(events.Noted("saw fakeArgument and fakeUrl"), step=step))
    assert summary.steps[0].args == ["--db-password=***", "--token", "***", "--url=db://app:***@db", "-k", "token"]
    assert summary.steps[0].settings.env == {"PASSWORD": "***", "COLOR": "red"}
    assert "fake" not in stored


def test_ids_that_differ_only_in_a_secret_stay_different_tests():
    first, second = "t.py::t[fakeFirst]", "t.py::t[fakeSecond]"
    recorder = record(
        events.Selected([(first, "t.py"), (second, "t.py")]),
        events.Happened(Incident(kind="leak", phase="call", subject=second)),
        environment={"A_TOKEN": "fakeFirst", "B_TOKEN": "fakeSecond"},
    )
    summary, _ = finish(recorder)
    assert [test.id for test in summary.tests] == ["t.py::t[***]", "t.py::t[***#2]"]
    assert summary.incidents[0].subject == "t.py::t[***#2]"
    assert recorder.real_id("t.py::t[***#2]") == second


def test_a_password_that_is_a_common_word_spoils_no_name_or_verdict():
    name = "postgres/test_postgres.py::test_url[http://user:pass@host]"
    summary, _ = finish(
        record(
            events.Selected([(name, "postgres/test_postgres.py")]),
            events.Attempted(0, Attempt(verdict="failed", message="-ppostgres")),
            environment={"POSTGRES_PASSWORD": "postgres", "OTHER_PASSWORD": "failed"},
        )
    )
    [test] = summary.tests
    assert (test.id, test.verdict, test.attempts[0].message) == (name, "failed", "-p***")


def test_a_secret_that_becomes_known_later_is_removed_from_what_was_recorded():
    recorder = record(
        events.Selected([("t.py::t[fakeLate1]", "t.py"), ("t.py::u", "t.py")]),
        events.Attempted(0, Attempt(verdict="failed", output={"stdout": "fakeLate1 fakeLate2"})),
    )
    recorder.add_secrets({"DB_PASSWORD": "fakeLate1"})
    recorder.flush()
    assert b"fakeLate1" not in (recorder.directory / "journal.jsonl").read_bytes()
    recorder.record(events.Attempted(1, Attempt(verdict="passed")))
    recorder.add_secrets({}, ["--token", "fakeLate2"])
    summary, stored = finish(recorder)
    assert [test.verdict for test in summary.tests] == ["failed", "passed"]
    assert "fake" not in stored


def test_a_word_that_a_test_uses_as_a_secret_stays_in_its_id():
    recorder = record(events.Selected([("t.py::t[invalid]", "t.py")]), events.Began(0, "main", 1, 0.0))
    recorder.add_secrets({"API_TOKEN": "invalid"})
    assert finish(recorder)[0].tests[0].id == "t.py::t[invalid]"


def test_a_path_after_a_flag_is_no_secret(tmp_path):
    (tmp_path / "tests2").mkdir()
    args = ["--skip-auth", "tests2"]
    summary, _ = finish(record(events.Selected([("tests2/t.py::t", "")]), step=Step(runner="pytest", args=args)))
    assert (summary.steps[0].args, summary.tests[0].id) == (args, "tests2/t.py::t")


def test_recording_changes_no_event():
    step = Step(runner="pytest", args=["--token=x"])
    happenings = [
        events.Happened(Incident(kind="leak", phase="call", processes=[Process(pid=7)])),
        events.LeakEnded(7, 0.5),
        events.StepEnded(Step(runner="pytest")),
        events.ArtifactKept(Artifact(path="a", sha256="", size=0)),
    ]
    before = copy.deepcopy([step, happenings])
    summary, _ = finish(record(*happenings, step=step))
    assert [step, happenings] == before
    assert summary.incidents[0].until == 0.5
    assert len(summary.steps[0].artifacts) == 1


def test_a_job_travels_as_json():
    settings = Settings(workers="auto", cpus=(0, 1), overrides=(Override(match="*", lock=("a",)),))
    job = Job("pytest", ["-q"], settings, order=[["a"]], short_options=("-n",))
    assert msgspec.json.decode(msgspec.json.encode(job), type=Job) == job
