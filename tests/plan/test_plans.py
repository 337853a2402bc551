import json
import signal

import pytest

pytestmark = pytest.mark.needs("sh")


def step(name, script="", **keys):
    """A step that notes its name in the file `ran`, then runs `script`."""
    keys = {"name": name, "exec": ["sh", "-c", f"echo {name} >> ran; {script}"]} | keys
    if "run" in keys:
        del keys["exec"]
    return "[[plan.ci.step]]\n" + "".join(f"{key.replace('_', '-')} = {json.dumps(v)}\n" for key, v in keys.items())


def plan(project, *parts, args=(), **options):
    project.write({"proctor.toml": "[plan.ci]\n" + "\n".join(parts), "ran": ""})
    result = project.run(*args, command="plan", **options)
    result.ran = project.read("ran").split()
    result.states = [each["state"] for each in result.summary.get("steps", [])]
    return result


def test_later_steps_run_until_one_with_stop_on_failure_fails(project):
    steps = step("lint", "exit 7"), step("smoke", "exit 4", stop_on_failure=True), step("publish")
    result = plan(project, *steps).expect(1)
    assert (result.ran, result.states) == (["lint", "smoke"], ["ran", "ran", "not_run"])
    assert "stop-on-failure" in result.summary["steps"][-1]["reason"]


def test_a_step_that_cannot_start_is_red_and_the_next_runs(project):
    steps = step("absent", exec=["./absent"]), step("unit", run=[], python="./never-built"), step("last")
    assert plan(project, *steps).expect(1).ran == ["last"]


def test_a_step_that_collects_nothing_is_no_evidence(project):
    plan(project, step("build"), step("unit", run=[])).expect(10)


@pytest.mark.parametrize(("value", "ran"), [("", "build"), ("0", "build"), ("False", "build"), ("yes", "unpack")])
def test_conditions(project, value, ran):
    steps = step("build", unless_env="PREBUILT"), step("unpack", if_env="PREBUILT")
    result = plan(project, *steps, env={"PREBUILT": value}).expect(0)
    assert result.ran == [ran]
    assert "skipped: PREBUILT is" in result.output


def test_a_plan_that_skips_every_step_is_no_evidence(project):
    plan(project, step("bench", optional=True), args=["--until-fail"]).expect(10)


@pytest.mark.parametrize(
    ("args", "ran"),
    [([], "a c"), (["--full"], "a b c"), (["--only", "b"], "b"), (["--only=c", "ci", "--only", "a,b"], "a b c")],
)
def test_choosing_steps(project, args, ran):
    assert plan(project, step("a"), step("b", optional=True), step("c"), args=args).expect(0).ran == ran.split()


@pytest.mark.parametrize(
    ("last", "args", "words"),
    [
        (step("last"), ["--only", "lst"], "the nearest is last"),
        (step("last"), ["cj"], "the nearest is ci"),
        (step("last", cpus=9999), [], "step 'last'"),
        (step("last", wipe=["."]), [], "is the project"),
        (step("last", shard="1/2", shard_by="absent.json"), [], "absent.json"),
    ],
)
def test_a_mistake_stops_the_plan_before_its_first_step(project, last, args, words):
    result = plan(project, step("first"), last, args=args).expect(4)
    assert words in result.output
    assert result.ran == []


def test_dry_run_touches_nothing(project):
    text = 'json = "out.json"\nwipe = "cache"\n' + step("a") + step("b", optional=True)
    project.write({"proctor.toml": text, "out.json": "earlier", "cache": ""})
    output = project.proctor("plan", "--dry-run").expect(0).output
    assert "1. a: sh -c" in output
    assert "skipped: optional" in output
    assert sorted(path.name for path in project.path.iterdir()) == [".git", "cache", "out.json", "proctor.toml"]
    assert project.read("out.json") == "earlier"


def test_it_runs_where_it_is_written(project):
    project.write({"proctor.toml": step("a"), "deep/x": ""})
    project.proctor("plan", "--json", "here.json", cwd=project.path / "deep").expect(0)
    assert project.read("ran") == "a\n"
    assert (project.path / "deep/here.json").exists()


def test_the_plans_requirements_come_before_any_step(project):
    result = plan(project, 'require = ["gpus>=64"]', step("a"), step("b")).expect(10)
    assert (result.ran, result.states) == ([], ["not_run", "not_run"])


def test_a_step_can_require_what_an_earlier_one_builds(project):
    steps = step("early", require=["import:built"]), step("build", "touch built.py")
    result = plan(project, *steps, step("late", require=["import:built@."])).expect(10)
    assert result.ran == ["build", "late"]
    assert result.incidents("gate")[0]["step"] == "early"


def test_the_plans_import_holds_for_a_step_with_another_path(project):
    project.write({"src/engine.py": "", "old/engine.py": "", "tests/test_a.py": "def test_ok(): pass"})
    head = 'require = ["import:engine@src"]\nenv = ["PYTHONPATH=src"]'
    result = plan(project, head, step("fresh", run=[]), step("stale", run=[], env=["PYTHONPATH=old"])).expect(10)
    assert result.states == ["ran", "not_run"]


def test_a_plans_min_ran_is_not_asked_of_its_commands(project):
    project.write({"test_a.py": "def test_a(): pass\ndef test_b(): pass"})
    plan(project, "min-ran = 2", step("build"), step("unit", run=[])).expect(0)


def test_the_plans_deadline_ends_it_and_a_steps_only_that_step(project):
    result = plan(project, "deadline = 1", step("soak", "sleep 60"), step("next")).expect(1)
    assert "next" not in result.ran
    assert len(result.incidents("timeout")) == 1
    assert "next" in plan(project, step("soak", "sleep 60", deadline=0.5), step("next")).expect(1).ran


def test_rounds_of_the_plan_and_of_a_step(project):
    steps = step("once", repeat=1), step("a"), step("thrice", repeat=3), step("b")
    result = plan(project, "repeat = 2", *steps).expect(0)
    assert result.ran == ["once", "a", "thrice", "thrice", "thrice", "b", "a", "b"]


def test_a_plan_wipes_before_a_round_and_a_step_before_itself(project):
    steps = step("fill", "mkdir cache"), step("warm", "test -d cache"), step("cold", "mkdir cache", wipe=["cache"])
    plan(project, 'repeat = 2\nwipe = ["cache"]', *steps).expect(0)


def test_a_step_may_have_a_report_of_its_own(project):
    project.write({"proctor.toml": 'json = "all.json"\n' + step("a", json="a.json") + step("b", "false")})
    project.proctor("plan").expect(1)
    own, whole = (json.loads(project.read(name)) for name in ("a.json", "all.json"))
    assert (own["exit_code"], len(own["tests"]), whole["exit_code"], len(whole["tests"])) == (0, 1, 1, 2)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 2), (signal.SIGTERM, 143)])
def test_a_signal_ends_it_with_reports(project, number, status):
    def stop(process):
        project.wait_for("started")
        process.send_signal(number)

    result = plan(project, step("soak", "touch started; exec sleep 60"), step("next"), during=stop).expect(status)
    assert (result.ran, result.states[-1]) == (["soak"], "not_run")


def test_like_gives_each_step_its_own_seed_and_order(project):
    conftest = """
        import os
        def pytest_collection_modifyitems(items):
            if "BACKWARDS" in os.environ: items.reverse()
    """
    project.write({"conftest.py": conftest, "test_a.py": "def test_a(): pass\ndef test_b(): pass"})
    steps = step("build"), step("unit", run=["-q"])
    there = plan(project, *steps, env={"BACKWARDS": "1"}).expect(0)
    here = plan(project, *steps, args=["--like", there.summary["id"]]).expect(0)
    assert list(here.verdicts) == list(there.verdicts) == ["build", "test_a.py::test_b", "test_a.py::test_a"]
    assert here.summary["steps"][1]["hash_seed"] == there.summary["steps"][1]["hash_seed"]
