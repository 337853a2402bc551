"""Suites, rounds and trials on a healthy cluster."""

import json
import signal
import sys
from collections import Counter

import msgspec
import pytest
from support import thorough, wait_for

from proctor._model.summary import Summary
from proctor._report.html.timeline import lay_out

pytestmark = pytest.mark.needs("signals")

# No test starts before both workers have collected, so that both take part however loaded the machine is.
BOTH_TAKE_PART = """
    import os, pytest, trail

    @pytest.fixture(scope="session", autouse=True)
    def both_are_here():
        trail.note("here", os.environ["WORKER"])
        trail.wait_for("first")
        trail.wait_for("second")
    """


def hosts_of(result):
    return {attempt["worker"].partition("/")[0] for test in result.summary["tests"] for attempt in test["attempts"]}


def test_a_suite_is_one_run_in_copies_of_the_project(project, cluster, trail):
    project.unused_plugins.remove("pytest_cov")
    project.write(
        {
            ".gitignore": ".env\n*.xml\n",
            ".env": "KEY=1",
            "conftest.py": BOTH_TAKE_PART,
            "pytest.ini": "[pytest]\naddopts = --cov=shapes --cov-fail-under=100 --cov-report=xml --cov-report=term",
            "src/shapes.py": "".join(f"def side_{number}():\n    return {number}\n" for number in range(12)),
            "test_a.py": """
                import os, uuid, pytest, shapes, trail

                def test_dies():  # first, since it takes its process's coverage with it
                    os._exit(0)

                @pytest.mark.parametrize("number", range(12))
                def test_side(number):
                    trail.note(number)
                    assert getattr(shapes, f"side_{number}")() == number

                @pytest.mark.parametrize("name", [uuid.uuid4().hex, __file__])
                def test_unstable_id(name):
                    trail.note(name == __file__, "unstable")

                @pytest.fixture(autouse=True)
                def surroundings():
                    assert not os.path.exists(".env")
                    assert shapes.__file__.startswith(os.getcwd())
                    assert "OMP_NUM_THREADS" not in os.environ
                    assert os.environ["MKL_NUM_THREADS"] == "1"
                    assert not [name for name in os.environ if name.startswith("DASK_")]
                    trail.note(f"{os.getcwd()} {os.environ['PYTHONHASHSEED']}", "places")
                    trail.note(f"{os.environ['WORKER']} {os.environ['CUDA_VISIBLE_DEVICES']}", "gpus")

                @pytest.mark.proctor(gpus=2)
                def test_two_gpus():
                    assert os.environ["WORKER"] == "first"

                def test_fails():
                    raise ValueError(os.environ["WORKER_TOKEN"])
                """,
        }
    )
    env = {"PYTHONPATH": str(project.path / "src")}
    result = project.run("--cluster", cluster.file, trail.option, env=env).expect(1)

    assert not cluster.supervised()
    assert sorted(map(int, trail.lines())) == list(range(12))
    assert sorted(trail.lines("unstable")) == ["False", "True"]
    counts = result.summary["counts"]
    assert (counts["passed"], counts["failed"], counts["crashed"], counts["not_run"]) == (15, 1, 1, 0), result.output
    assert [each["kind"] for each in result.incidents()] == ["crash"], result.output
    assert len(result.junit.findall(".//testcase")) == 17
    assert len(hosts_of(result)) == 2
    folders, seeds = map(set, zip(*map(str.split, trail.lines("places")), strict=True))
    assert len(folders - {str(project.path)}) == 2
    assert seeds == {result.summary["steps"][0]["hash_seed"]}
    devices = dict(map(str.split, trail.lines("gpus")))
    assert sorted([*devices["first"].split(","), devices["second"]]) == ["0", "1", "2"]
    assert "proctor: failed: test_a.py::test_fails (on " in result.output
    assert "only-the-worker-knows" not in result.output + json.dumps(result.summary)
    assert "Required test coverage of 100% reached" in result.output
    assert 'line-rate="1"' in project.read("coverage.xml")
    assert "sending the project" in result.output

    assert {row.machine for row in lay_out(msgspec.convert(result.summary, Summary)).rows} >= hosts_of(result)

    again = project.run("--cluster", cluster.address, trail.option, "--lf", "--recheck", "--no-fork", env=env).expect(1)
    assert "sending the project" not in again.output
    assert again.verdicts == {"test_a.py::test_fails": "failed", "test_a.py::test_dies": "crashed"}
    assert [test["alone"] for test in again.summary["tests"]] == ["crashed", "failed"]
    assert "below the required 100%" in again.incidents("error")[0]["detail"]
    project.proctor("history", "show", "test_fails", "--json", trail.path / "history.json").expect(0)
    assert json.loads((trail.path / "history.json").read_text())["tests"][0]["runs"] == 2


@pytest.mark.thorough
def test_rounds_of_unittest_are_spread_and_recorded_in_order(project, cluster, trail):
    project.write(
        {
            "test_a.py": """
                import os, unittest, trail

                class Tests(unittest.TestCase):
                    def test_meets(self):
                        trail.note("here", os.environ["WORKER"])
                        trail.wait_for("first")
                        trail.wait_for("second")

                    def test_seed(self):
                        trail.note(os.environ["PYTHONHASHSEED"])
                """
        }
    )
    result = project.run("--cluster", cluster.file, trail.option, "--repeat=3", command="unittest").expect(0)
    assert [test["round"] for test in result.summary["tests"]] == [1, 1, 2, 2, 3, 3]
    assert len(set(trail.lines())) == 3
    assert len(hosts_of(result)) == 2


def test_each_host_runs_each_arm_equally_often(project, cluster, trail):
    script = """
        #!/bin/sh
        echo "$WORKER $ARM" >> "$TRAIL/ran"
        touch "$TRAIL/$WORKER"
        until test -e "$TRAIL/first" -a -e "$TRAIL/second"; do sleep 0.05; done
        echo "$WORKER_TOKEN"
        test "$WORKER" = first
        """
    arms = [f"--arm={name}=--env ARM={name}" for name in "abc"]
    args = ["--cluster", cluster.file, trail.option, "--trials=100", "--jobs=2", "--json=out.json", *arms]
    project.write({"try.sh": script}).proctor("compare", *args, "--", "./try.sh").expect(0)
    counts, result = Counter(trail.lines()), json.loads(project.read("out.json"))
    assert counts.total() == 300
    assert [(arm["trials"], arm["failures"]) for arm in result["arms"]] == [(100, counts["second a"])] * 3
    assert 0 < counts["second a"] < 100
    assert "only-the-worker-knows" not in project.read("out.json")


@pytest.mark.thorough
def test_hunt_runs_its_rounds_on_the_hosts(project, cluster, trail):
    project.write(
        {
            "test_a.py": """
                import os, trail

                seen = []

                def test_victim():
                    trail.note(os.environ.get("WORKER"))
                    assert not seen

                def test_polluter():
                    seen.append(1)
                """
        }
    )
    project.proctor("hunt", "--cluster", cluster.file, trail.option, "--budget=60", "--json=out.json").expect(0)
    [finding] = json.loads(project.read("out.json"))["findings"]
    assert (finding["cause"], finding["culprits"]) == ("order", ["test_a.py::test_polluter"])
    assert {"first", "second"} <= set(trail.lines())


HANGS = """
    import subprocess, time, pytest, trail

    @pytest.mark.parametrize("number", range(12))
    def test_hangs(number):
        subprocess.Popen(["sleep", "100"], start_new_session=True)
        trail.note(number)
        if number == 0 and {fails}:
            trail.wait_for("ran", 2)
            assert False
        time.sleep(100)
    """


@pytest.mark.parametrize(
    "how, status",
    [("ctrl-c", 2), thorough("term", 143), thorough("-x", 1), thorough("--deadline=15", 1)],
)
def test_stopping_ends_the_work_on_every_host(project, cluster, trail, how, status):
    project.write({"test_a.py": HANGS.format(fails=how == "-x")})

    def stop(process):
        wait_for(lambda: len(trail.lines()) == 2)
        if how in ("ctrl-c", "term"):
            process.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGTERM)

    options = [how] if how.startswith("-") else []
    result = project.run("--cluster", cluster.file, trail.option, *options, during=stop).expect(status)
    wait_for(lambda: not cluster.supervised())
    assert len(trail.lines()) == 2
    assert result.summary["counts"]["not_run"] == 12 - (how == "-x")
    cut_short = [each for each in result.incidents() if each["subject"] and each["kind"] in ("interrupted", "timeout")]
    assert len(cut_short) == (0 if how == "-x" else 2)


@pytest.mark.thorough
def test_the_death_of_the_client_ends_the_work(project, cluster, trail):
    project.write({"test_a.py": HANGS.format(fails=False).replace("100", "200")})
    process = project.start("proctor", "run", "--cluster", cluster.file, trail.option)
    wait_for(lambda: len(trail.lines()) == 2)
    process.kill()
    project.finish(process)
    wait_for(lambda: not cluster.supervised())
    assert "running for at least" in project.proctor("report").output


@pytest.mark.thorough
@pytest.mark.parametrize(
    "files, args, status, words",
    [
        ({}, [], 5, ""),
        ({"test_b.py": "import no_such_module"}, [], 2, "No module named 'no_such_module'"),
        ({"test_b.py": "import no_such_module"}, ["--isolate=module"], 2, "8 passed"),
        ({"conftest.py": "import no_such_module"}, [], 4, "No module named 'no_such_module'"),
        ({"test_b.py": "import os; os.abort()"}, [], 1, "SIGABRT"),
        ({"test_b.py": "import pytest\ndef test_b(): pytest.exit('enough', 7)"}, [], 7, "enough"),
        ({"test_b.py": "import pytest\n@pytest.mark.proctor(gpus=3)\ndef test_b(): pass"}, [], 10, "needs 3 GPUs"),
        ({"test_b.py": "import pytest\n@pytest.mark.proctor(gups=3)\ndef test_b(): pass"}, [], 4, "nearest is gpus"),
        ({"test_b.py": ""}, ["--no-such-option"], 4, "--no-such-option"),
        ({"test_b.py": ""}, ["--min-ran=9"], 10, "8 tests ran, but --min-ran is 9"),
        ({"test_b.py": ""}, ["--min-ran=8", "-n2"], 0, ""),
        ({"test_b.py": ""}, ["--isolate=module", "--require=env:WORKER"], 0, ""),
        ({"test_b.py": ""}, ["--require=env:NOWHERE"], 10, "NOWHERE"),
        ({"test_b.py": ""}, ["--python=/no/python"], 4, "no such file"),
        ({"test_b.py": ""}, ["--pdb"], 4, "needs a terminal"),
        ({"test_b.py": "def test_b(): print('said on a host')"}, ["-s"], 0, "said on a host"),
    ],
)
def test_statuses_are_those_of_a_local_run(project, cluster, files, args, status, words):
    healthy = {"test_a.py": "".join(f"def test_{number}(): pass\n" for number in range(8))}
    result = project.write(files and healthy | files).run("--cluster", cluster.file, *args).expect(status)
    assert words in result.output
    assert len({(each["kind"], each["detail"]) for each in result.incidents()}) == len(result.incidents())


@pytest.mark.thorough
def test_hosts_that_collect_different_tests_give_no_evidence(project, cluster, trail):
    project.write(
        {
            "conftest.py": BOTH_TAKE_PART,
            "test_a.py": "".join(f"def test_{number}(): pass\n" for number in range(12)),
            "test_b.py": "import os\nif os.environ['WORKER'] == 'second':\n    def test_b(): pass\n",
        }
    )
    result = project.run("--cluster", cluster.file, trail.option).expect(10)
    assert "collected other tests" in result.incidents("gate")[0]["detail"]
    assert "test_b.py::test_b" in result.incidents("gate")[0]["report"]


@pytest.mark.thorough
@pytest.mark.parametrize("command, args", [("run", []), ("run", ["-n1"]), ("unittest", [])])
def test_a_slow_host_gives_back_the_tests_that_it_has_not_begun(project, cluster, trail, command, args):
    project.write(
        {
            "test_a.py": """
                import os, time, unittest, trail

                def check(self):
                    trail.note("here", os.environ["WORKER"])
                    trail.wait_for("second")
                    trail.note(f"{self.id()} {os.environ['WORKER']}")
                    time.sleep(2 if os.environ["WORKER"] == "second" else 0)

                Tests = type("Tests", (unittest.TestCase,), {f"test_{number}": check for number in range(720)})
                """,
        }
    )
    project.run("--cluster", cluster.file, trail.option, *args, command=command).expect(0)
    names, workers = zip(*map(str.split, trail.lines()), strict=True)
    assert len(names) == len(set(names)) == 720
    assert workers.count("second") < 40  # its first share has 60 or more


@pytest.mark.thorough
def test_a_command_is_repeated_until_it_fails(project, cluster, trail):
    script = 'echo ran >> "$TRAIL/ran"; test "$(wc -l < "$TRAIL/ran")" -lt 6 || exit 3'
    args = ["--cluster", cluster.file, trail.option, "--until-fail", "--", "sh", "-c", script]
    result = project.run(*args, command="exec").expect(3)
    assert len(result.summary["tests"]) == len(trail.lines())


@pytest.mark.thorough
def test_a_plan_builds_here_and_tests_there(project, cluster):
    project.write(
        {
            "proctor.toml": """
                [[plan.ci.step]]
                name = "build"
                exec = ["sh", "-c", "pwd > built"]

                [[plan.ci.step]]
                name = "test"
                run = []
                """,
            "test_a.py": "import os\ndef test_a(): assert open('built').read().strip() != os.getcwd()",
        }
    )
    result = project.run("--cluster", cluster.file, command="plan").expect(0)
    assert result.verdicts == {"build": "passed", "test_a.py::test_a": "passed"}


@pytest.mark.thorough
def test_coverage_run_gets_the_data_of_all_hosts(project, cluster):
    project.write({"test_a.py": "".join(f"def test_{number}():\n    pass\n" for number in range(8))})
    argv = [sys.executable, "-m", "coverage", "run", "--source=.", "-m", "proctor", "run", "--cluster", cluster.file]
    project.command(*argv).expect(0)
    assert project.command(sys.executable, "-m", "coverage", "report", "--format=total").output == "100\n"
