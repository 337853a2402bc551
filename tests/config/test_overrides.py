import datetime

import pytest

from proctor._config.resolve import resolve
from proctor._model.errors import UsageError
from proctor._model.settings import Override


@pytest.fixture
def settings(project, monkeypatch):
    monkeypatch.chdir(project.path)
    return lambda text, **given: project.write({"proctor.toml": text}) and resolve(given)


def test_a_profile_adds_its_overrides_and_locks_to_the_files(settings):
    text = """
        locks = { database = 2, port = 3 }
        [[override]]
        match = "e2e/*"
        timeout = "5m"
        max_memory = "2G"
        lock = "database"
        [profile.ci]
        locks = { database = 4 }
        [[profile.ci.override]]
        match = "*::test_checkout"
        quarantine = "ticket 412"
        until = 2027-03-01
        max-memory = "512m"
    """
    found = settings(text, profile="ci")
    assert found.locks == {"database": 4, "port": 3}
    assert found.overrides == (
        Override(match="e2e/*", timeout=300, max_memory=2**31, lock=("database",)),
        Override(match="*::test_checkout", quarantine="ticket 412", until=datetime.date(2027, 3, 1), max_memory=2**29),
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            '[[override]]\nmatch = "a"\ntimout = 1',
            r"override: number 1 \('a'\): unknown key 'timout'; the nearest is timeout",
        ),
        ('[[override]]\nmatch = "a"\nmax_memory = "lots"', "max_memory: 'lots' is not a size"),
        ('[[override]]\nmatch = "a"\nquarantine = "x"\nuntil = "1.3.2027"', "until: '1.3.2027' is not a date"),
        ('[[override]]\nmatch = "a"\nuntil = 2027-03-01', "add quarantine"),
        ('[[override]]\nmatch = "a"\nquarantine = true', "quarantine: true is not a string"),
        ("[[override]]\ntimeout = 1", "needs a match"),
        ('[override]\nmatch = "a"', "double brackets"),
        ('[[overrides]]\nmatch = "a"', "the nearest is override"),
        ("locks = { database = 0 }", "locks: 'database' has 0 places"),
        ('allow-leak = "("', "allow-leak: .* regular expression"),
        pytest.param(".".join("a" * 20_000) + " = 1", "at most 100 parts", id="deep key"),
        pytest.param("#" * 2**22 + "\n", "the limit is 4M", id="large file"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(settings, text, words):
    with pytest.raises(UsageError, match=f"proctor.toml: .*{words}"):
        settings(text)


def test_a_conftests_option_is_refused_before_proctor_acts_on_it(project):
    conftest = 'def pytest_addoption(parser):\n    parser.addoption(\n        "--wipe")'
    project.write({"tests/conftest.py": conftest, "tests/test_a.py": "def test_ok(): pass", "data/kept": ""})
    output = project.proctor("run", "--wipe", "data").expect(4).output
    assert "`--proctor-wipe` for proctor's, and `-- --wipe`" in output
    assert (project.path / "data/kept").exists()
    project.proctor("run", "--proctor-wipe", "data", "--", "--wipe=other").expect(0)
    assert not (project.path / "data").exists()
