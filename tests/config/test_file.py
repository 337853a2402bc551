import pytest

from proctor._config.file import load_settings_file
from proctor._config.resolve import resolve
from proctor._model.errors import UsageError
from proctor._plan.planning import choose_plan, plan_request

STEP = '[[plan.ci.step]]\nname = "one"\n'


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.path)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(("name", "heading"), [("proctor.toml", ""), ("pyproject.toml", "[tool.proctor]\n")])
def test_however_it_was_saved(project, name, heading, encoding, newline):
    text = f'{heading}timeout = "5m"\nenv = {{ CITY = "Zürich" }}\n'
    (project.path / name).write_bytes(text.replace("\n", newline).encode(encoding))
    assert (resolve().timeout, resolve().env) == (300, {"CITY": "Zürich"})


def test_it_is_found_from_below_and_its_paths_start_at_it(project, monkeypatch):
    project.write({"proctor.toml": 'json = "out.json"\nwipe = "cache"', "lib/pyproject.toml": "", "lib/tests/x": ""})
    monkeypatch.chdir("lib/tests")
    assert (resolve().json, resolve().wipe) == (f"{project.path}/out.json", (f"{project.path}/cache",))


def test_the_search_ends_at_the_repository(project):
    (project.path.parent / "proctor.toml").write_text("retries = 3")
    assert resolve().retries == 0


def test_proctor_toml_stands_in_for_pyproject(project):
    project.write({"proctor.toml": "load = 1", "pyproject.toml": "[tool.proctor]\nretries = 3"})
    assert (resolve().load, resolve().retries) == (1, 0)


def test_profiles_build_on_each_other_and_the_command_line_wins(project):
    text = """
        default-profile = "desk"
        retries = 1
        load = 1
        [profile.desk]
        load = 0
        [profile.ci]
        retries = 2
        recheck = true
        [profile.nightly]
        profile = "ci"
        retries = 3
    """
    project.write({"proctor.toml": text})

    def outcome(**given):
        settings = resolve(given)
        return settings.retries, settings.load, settings.recheck

    assert outcome() == (1, 0, False)
    assert outcome(profile=None) == (1, 1, False)
    assert outcome(profile="nightly") == (3, 1, True)
    assert outcome(profile="nightly", retries=0, recheck=False) == (0, 1, False)
    with pytest.raises(UsageError, match="the nearest is nightly"):
        outcome(profile="nitely")


def test_profiles_in_a_circle(project):
    project.write({"proctor.toml": '[profile.a]\nprofile = "b"\n[profile.b]\nprofile = "a"'})
    with pytest.raises(UsageError, match="circle: a, b, a"):
        resolve({"profile": "a"})


def test_step_then_plan_then_profile_then_file(project):
    text = """
        retries = 1
        load = 1
        grace = 1
        timeout = 1
        [profile.ci]
        load = 2
        grace = 2
        timeout = 2
        [plan.ci]
        profile = "ci"
        grace = 3
        timeout = 3
        [[plan.ci.step]]
        name = "one"
        run = ["-x", "-n", "2", "tests"]
        timeout = 4
    """
    project.write({"proctor.toml": text})
    file = load_settings_file()

    def job(**given):
        return plan_request(file, choose_plan(file, None), given, full=False, only=[]).tasks[0].job

    settings = job().settings
    assert (settings.retries, settings.load, settings.grace, settings.timeout) == (1, 2, 3, 4)
    assert (job().args, settings.workers) == (["-x", "tests"], 2)
    assert (job(timeout=0).settings.timeout, job(workers=0).settings.workers) == (0, 0)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("timout = 1", ["'timout'", "the nearest is timeout"]),
        ("min_ran = 1", ["the nearest is min-ran"]),
        ("timeout = true", ["timeout: true is not a duration"]),
        ("timeout = inf", ["timeout", "too long"]),
        ("timeout = 10m", ["not valid TOML", "line 1"]),
        ("retries = -1", ["retries", "0 or more"]),
        ("retries = true", ["retries", "whole number"]),
        ('recheck = "false"', ["recheck", "without quotes"]),
        ("leaks = []", ["leaks", "not one of"]),
        ("private = [[]]", ["private", "not a string"]),
        ("env = { A = true }", ["env", "A needs quotes"]),
        ('env = { A = "\\u0000" }', ["env", "NUL"]),
        ("version = 2\nnew-key = 1", ["upgrade proctor"]),
        ("[tool.proctor]\nretries = 1", ["is for pyproject.toml"]),
        ("[profile]\nretries = 1", ["[profile.ci]"]),
        ('[profile.ci]\nleaks = "kil"', ["profile.ci: leaks", "the nearest is kill"]),
        ("[profiles.ci]", ["the nearest is profile"]),
        ('plan = "ci"', ["plan", "not a table"]),
        ("[plan.ci]", ["[[plan.ci.step]]"]),
        ('[[plan.ci.steps]]\nname = "one"', ["the nearest is step"]),
        ('[plan.ci.step]\nname = "one"', ["double brackets"]),
        ('[[plan.ci.step]]\nexec = ["true"]', ["plan.ci.step 1", "needs a name"]),
        (STEP, ["step 1 ('one')", "has none"]),
        (STEP + 'exec = ["true"]\nrun = []', ["has exec and run"]),
        (STEP + 'exec = "make all"', ["exec", "not an array"]),
        (STEP + "exec = []", ["no command"]),
        (STEP + 'run = ["--timeout", "soon"]', ["run: --timeout", "not a duration"]),
        (STEP + "run = []\nstop-on-falure = true", ["the nearest is stop-on-failure"]),
        (STEP + 'run = []\nif-env = "$CI"', ["if-env", "environment variable"]),
        (STEP + 'run = []\nprofile = "absent"', ["step 1", "no profile 'absent'"]),
        (STEP + 'run = []\nartifacts = [{ path = "a", schema = "b" }]', ["artifacts 1", "nearest is json-schema"]),
        (STEP + 'run = []\nartifacts = [{ json-schema = "b" }]', ["needs a path"]),
        ((STEP + "run = []\n") * 2, ["step 2", "the same name"]),
    ],
)
def test_a_mistake_is_one_line_with_its_place(project, text, words):
    project.write({"proctor.toml": text})
    with pytest.raises(UsageError) as caught:
        load_settings_file()
    message = str(caught.value)
    assert message.startswith(f"{project.path}/proctor.toml: ")
    assert "\n" not in message
    assert all(each in message for each in words), message


def test_a_legacy_encoding_is_refused_not_guessed(project):
    (project.path / "proctor.toml").write_bytes('retries = 1\nenv = { CITY = "Zürich" }'.encode("cp1252"))
    with pytest.raises(UsageError, match="line 2 is not UTF-8"):
        resolve()
