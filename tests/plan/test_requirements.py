import pytest

TEST = "def test_ok(): open('ran', 'w').close()"
IMPORTING = "def test_ok():\n    import engine\n    open('ran', 'w').write(engine.__file__)"


def require(*conditions):
    return [f"--require={each}" for each in conditions]


@pytest.mark.needs("sh")
def test_all_unmet_conditions_are_listed_with_what_was_found(project):
    project.write({"test_a.py": TEST})
    unmet = ["gpus>=64", "cpus>=40000", "memory>=90000G", "command:absent-cc", "env:EMPTY", "import:absent_package"]
    result = project.run(*require("command:sh", *unmet), env={"EMPTY": ""}).expect(10)
    details = [incident["detail"] for incident in result.incidents("gate")]
    found = ["GPU", "usable CPU", "found", "not on PATH", "it is empty", "ModuleNotFoundError"]
    for detail, condition, words in zip(details, unmet, found, strict=True):
        assert condition in detail
        assert words in detail
        assert detail in result.output
    assert not (project.path / "ran").exists()


@pytest.mark.needs("sh", "affinity")
def test_conditions_see_the_runs_own_options_and_show_no_secret(project):
    project.write({"bin/tool": "#!/bin/sh"})
    options = ["--env", f"PATH={project.path}/bin", "--env", "API_TOKEN=hunter2-plum", "--cpus", "1"]
    result = project.run(*options, *require("command:tool", "env:API_TOKEN", "cpus>=2"), "tool", command="exec")
    assert ["cpus>=2" in each["detail"] for each in result.expect(10).incidents("gate")] == [True]
    assert "hunter2" not in result.output + str(result.summary)


@pytest.mark.needs("sh")
def test_gpus_are_counted_and_listed_by_index_and_name(project):
    stand_in = """
        class NVMLError(Exception): pass
        def nvmlInit(): pass
        def nvmlShutdown(): pass
        def nvmlDeviceGetCount(): return 2
        def nvmlDeviceGetHandleByIndex(index): return index
        def nvmlDeviceGetUUID(handle): return f"GPU-{handle}"
        def nvmlDeviceGetName(handle): return f"Model {'AB'[handle]}"
    """
    project.write({"driver/pynvml.py": stand_in})
    env = {"PYTHONPATH": str(project.path / "driver")}
    result = project.run(*require("gpus>=2"), "true", command="exec", env=env).expect(0)
    assert "0: Model A, 1: Model B" in result.output
    assert result.summary["machine"]["gpus"] == ["0: Model A", "1: Model B"]
    assert project.proctor("exec", *require("gpus>=2"), "--gpus", "2,3", "true", env=env).status in (4, 10)
    env["CUDA_VISIBLE_DEVICES"] = "1"
    result = project.run(*require("gpus>=2"), "true", command="exec", env=env).expect(10)
    assert "GPUs: 1: Model B" in result.output
    assert "found 1 GPU" in result.output


def test_listing_tests_needs_no_requirement(project):
    project.write({"test_a.py": TEST}).run(*require("gpus>=64"), "--collect-only").expect(0)


@pytest.mark.parametrize(
    ("extra", "command", "winner"),
    [
        ({}, ["proctor"], "installed"),
        ({}, ["python", "-m", "proctor"], "."),
        ({"pytest.ini": "[pytest]\npythonpath = src"}, ["proctor"], "src"),
        ({"conftest.py": ""}, ["proctor"], "."),
        ({"tests/__init__.py": ""}, ["proctor"], "."),
        ({"tests/conftest.py": "import os, sys\nsys.path.insert(0, os.path.abspath('src'))"}, ["proctor"], "src"),
    ],
    ids=["script", "module", "pythonpath", "root-conftest", "tests-package", "conftest-edits-path"],
)
def test_the_file_shown_is_the_one_that_the_tests_import(project, extra, command, winner):
    project.write({"engine.py": "", "src/engine.py": "", "installed/engine.py": "", "tests/test_a.py": IMPORTING})
    project.write(extra)
    env = {"PYTHONPATH": str(project.path / "installed")}
    result = project.command(*command, "run", *require("import:engine"), env=env).expect(0)
    assert project.read("ran") == str(project.path / winner / "engine.py")
    assert f"the tests import {project.read('ran')}" in result.output


def test_unittests_discovery_folder_counts(project):
    project.write({"engine.py": "", "suite/engine.py": ""})
    result = project.run(*require("import:engine@lib"), "discover", "-s", "suite", command="unittest").expect(10)
    assert "suite/engine.py" in result.output


def test_a_shadowing_copy_is_named(project):
    project.write({"src/engine.py": "", "src-old/engine.py": "", "tests/test_a.py": TEST})
    result = project.run(*require("import:engine@src"), "--env", "PYTHONPATH=src-old:src").expect(10)
    assert "src-old/engine.py" in result.incidents("gate")[0]["detail"]


@pytest.mark.needs("sh")
def test_a_copy_in_the_checkouts_virtual_environment_is_not_the_checkouts(project):
    project.write({".venv/pyvenv.cfg": "", ".venv/lib/engine.py": ""})
    options = ["--env", "PYTHONPATH=.venv/lib", "true"]
    assert "a copy installed" in project.run(*require("import:engine@."), *options, command="exec").expect(10).output
    project.run(*require("import:engine@.venv"), *options, command="exec").expect(0)


def test_a_conftest_that_needs_the_missing_package(project):
    project.write({"conftest.py": "import engine", "test_a.py": TEST})
    assert "No module named 'engine'" in project.run(*require("import:engine")).expect(10).output


@pytest.mark.needs("sh")
def test_the_import_is_tried_in_the_tests_interpreter(project):
    project.write({"wrapper": '#!/bin/sh\nPYTHONPATH=vendor exec python "$@"', "vendor/engine.py": "print('hello')"})
    result = project.run("--python", "./wrapper", *require("import:engine@vendor"), "true", command="exec").expect(0)
    assert "vendor/engine.py" in result.output


@pytest.mark.needs("sh")
@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("import subprocess; subprocess.run(['sleep', '60'], start_new_session=True)", "timeout"),
        ("import os; os.abort()", "crash"),
        ("import os; os._exit(0)", "crash"),
    ],
)
def test_an_import_that_hangs_or_dies_is_red(project, body, kind):
    project.write({"engine.py": body})
    clock = "1" if kind == "timeout" else "100"
    result = project.run(*require("import:engine"), "--startup-timeout", clock, "touch", "ran", command="exec")
    (incident,) = result.expect(1).incidents()
    assert (incident["kind"], incident["phase"]) == (kind, "startup")
    assert "engine" in incident["detail"]
    assert not (project.path / "ran").exists()


@pytest.mark.needs("sh")
def test_the_deadline_ends_an_import_too(project):
    project.write({"engine.py": "import time; time.sleep(60)"})
    result = project.run(*require("import:engine"), "--deadline", "1", "true", command="exec").expect(1)
    assert [incident["kind"] for incident in result.incidents()] == ["timeout"]


@pytest.mark.parametrize(
    ("name", "text", "option", "status"),
    [
        ("pytest.ini", "[pytest]\naddopts = -q --junitxml=out.xml", "--require=env:ABSENT", 10),
        ("pyproject.toml", '[tool.pytest.ini_options]\naddopts = ["--junit-xml", "out.xml"]', "--timeout=soon", 4),
    ],
)
def test_pytests_own_junit_file_is_not_left_stale(project, name, text, option, status):
    project.write({name: text, "out.xml": "<green/>"}).proctor("run", option).expect(status)
    assert "<error" in project.read("out.xml") or "<failure" in project.read("out.xml")
