import json
import sys

import pytest
from support import REPOSITORY

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Draft202012Validator = pytest.importorskip("jsonschema_rs", exc_type=ImportError).Draft202012Validator  # not under wine


def published(name):
    return json.loads((REPOSITORY / f"schemas/{name}.schema.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", ["summary", "settings"])
def test_the_published_schema_is_current(project, name):
    printed = json.loads(project.proctor("schema", name).expect(0).output)
    assert printed == published(name), f"run: proctor schema {name} > schemas/{name}.schema.json"


@pytest.mark.needs("sh", "affinity")
def test_a_real_summary_validates_and_a_damaged_one_does_not(project):
    tests = """
        import os, subprocess, pytest

        def test_leaks(): subprocess.Popen(["sleep", "60"])
        def test_fails(): assert False
        def test_skips(): pytest.skip("no device")
        def test_dies(): os.kill(os.getpid(), 9)
    """
    plan = """
        [[plan.ci.step]]
        name = "unit"
        run = ["--shard", "1/1", "--cpus", "1", "--env", "A=b", "--timings"]
        artifacts = ["absent"]
        [[plan.ci.step]]
        name = "make"
        exec = ["touch", "made"]
        artifacts = ["made"]
    """
    project.write({"test_a.py": tests, "proctor.toml": plan})
    summary, validator = project.run(command="plan").expect(1).summary, Draft202012Validator(published("summary"))
    validator.validate(summary)
    assert not validator.is_valid(summary | {"schema": "proctor.run/2"})
    assert not validator.is_valid(summary | {"tests": [summary["tests"][0] | {"verdict": "fine"}]})


def test_the_examples_settings_validate():
    files = list(REPOSITORY.glob("examples/*/proctor.toml"))
    assert files
    for file in files:
        Draft202012Validator(published("settings")).validate(tomllib.loads(file.read_text()))


@pytest.mark.parametrize(
    "text",
    [
        "timout = 1",
        "[[override]]\ntimeout = 1",
        "locks = { database = 0 }",
        'timeout = "soon"',
        '[profile.ci]\nleaks = "kil"',
        '[[plan.ci.step]]\nname = "one"',
        '[[plan.ci.step]]\nname = "one"\nrun = []\nexec = ["true"]',
    ],
)
def test_mistaken_settings_do_not_validate(text):
    assert not Draft202012Validator(published("settings")).is_valid(tomllib.loads(text))
