import json
import os
import shlex

import msgspec
import pytest

from proctor._diagnose.like import imitate
from proctor._model.errors import UsageError
from proctor._model.settings import Settings
from proctor._model.summary import Attempt, Machine, MergedShard, Step, Summary, TestResult

THERE = "/ci/work/app"


@pytest.fixture
def record(project, monkeypatch):
    """Writes a summary as another checkout would have left it, and gives its path."""
    project.write({"tests/test_a.py": "", "tests/__init__.py": "", "data/x": ""})
    monkeypatch.chdir(project.path)

    def write(args="", tests=(), steps=None, cwd=THERE, machine=None, runner="pytest", **step):
        steps = steps or [Step(runner=runner, args=shlex.split(args), root=THERE, **step)]
        summary = Summary(exit_code=1, counts={}, tests=list(tests), steps=steps, cwd=cwd, machine=machine or Machine())
        (path := project.path.parent / "ci.json").write_bytes(msgspec.json.encode(summary))
        return str(path)

    return write


def ran(name, worker, start, verdict="passed", **place):
    return TestResult(
        id=name, verdict=verdict, attempts=[Attempt(verdict=verdict, worker=worker, start=start)], **place
    )


def test_limits_and_allowances_are_taken_unless_they_are_unsound(record):
    taken = {"max_memory": 4 << 30, "allow_leak": ("gpg-agent",), "retry_delay": 2.0, "fast": True}
    assert imitate(record(settings=Settings(**taken))).layer.items() >= taken.items()
    unsound = imitate(record(settings=Settings(allow_leak=("(",), max_memory=-1)))
    assert unsound.layer.keys().isdisjoint(taken)
    assert len(unsound.left_out) == 2


@pytest.mark.parametrize(
    "args",
    [
        "tests -k 'not slow' -m gpu",
        "tests/test_a.py::test_b[x] -x -v --tb=short --maxfail 3",
        "--runslow --backend=cuda --scale 3",
        "-p no:cacheprovider -o addopts= -W error::DeprecationWarning",
        "--deselect tests/test_a.py::test_c --ignore=tests/old",
    ],
)
def test_harmless_arguments_are_taken(record, args):
    assert imitate(record(args)).args == shlex.split(args)


@pytest.mark.parametrize(
    "args",
    [
        *("-p evil", "-pevil", "-c other.ini", "--config-file=other.ini", "--rootdir data", "--confcutdir=/"),
        *("--basetemp=data", "--basetemp data", "--junitxml=x.xml", "--log-file x", "--debug", "--cache-clear"),
        *("-o pythonpath=data", "-oaddopts=-pevil", "--override-ini=cache_dir=data", "--override-ini log_file=x"),
        *("@args.txt", "-k @args.txt", "--pyargs antigravity", "--pdbcls=os:system", "--pastebin=all", "--lf"),
        *("-W error::evil.Warning", "--tx popen//python=evil", "--html=x.html", "--cov-report=xml:x", "--ds=evil"),
        *("/etc", "..", "../other/test_a.py", "~/test_a.py", "--unknown=/etc/x", "--unknown ../x", "--unknown=data/x"),
        "--snapshot-update",
    ],
)
def test_arguments_that_load_or_write_are_left_out_and_shown(record, args):
    like = imitate(record(f"-q {args}"))
    assert like.args == ["-q"]
    assert like.sentences[1].startswith("Left out")


def test_an_option_cannot_hide_in_a_cluster(record):
    assert imitate(record("-xvp evil -vc other.ini")).args == ["-x", "-v", "-v"]


@pytest.mark.needs("posix files")
def test_a_link_cannot_lead_out_of_the_project(record, project):
    (project.path / "link").symlink_to(project.path.parent)
    assert imitate(record("link")).args == []


def test_paths_of_the_other_checkout_become_this_ones(record, project):
    settings = Settings(env={"FIXTURES": f"{THERE}/data"})
    like = imitate(record(f"{THERE}/tests/test_a.py::test_b", settings=settings))
    assert like.args == [f"{project.path}/tests/test_a.py::test_b"]
    assert like.layer["env"] == {"FIXTURES": f"{project.path}/data"}
    assert imitate(record("test_a.py", cwd=f"{THERE}/tests")).args == ["tests/test_a.py"]


def test_the_users_own_arguments_are_trusted_and_win(record):
    like = imitate(record("tests -x -p mine"), args=["-p", "mine", "tests/test_a.py"])
    assert like.args == ["-x", "-p", "mine", "tests/test_a.py"]
    assert not any("Left out" in each for each in like.sentences)


def test_options_are_taken_but_for_those_that_load_or_delete(record):
    loaders = dict.fromkeys(["LD_PRELOAD", "PYTHONPATH", "PATH", "PYTEST_ADDOPTS", "PYTEST_PLUGINS", "BASH_ENV"], "x")
    variables = {"MODE": "fast", "TOKEN": "***", "OUTPUT": "/etc", **loaders}
    refused = {"wipe": ("data",), "python": "./evil", "preload": ("evil",), "json": "x", "require": ("import:evil",)}
    like = imitate(
        record(settings=Settings(timeout=5, leaks="keep", load=10**6, shard=(1, 2), env=variables, **refused))
    )
    assert like.layer == {"timeout": 5, "leaks": "keep", "workers": 0, "env": {"MODE": "fast"}}
    assert all(word in like.sentences[1] for word in ("--wipe data", "--python ./evil", "LD_PRELOAD", "--load"))
    assert like.masked == ["--env 'TOKEN=***'"]


def test_a_command_is_shown_but_never_taken(record):
    path = record("touch 'ran\x1b[2K'", runner="exec", hash_seed="7")
    with pytest.raises(UsageError, match=r"touch 'ran\\x1b"):
        imitate(path, "exec")
    like = imitate(path, "exec", ["true"])
    assert (like.args, like.hash_seed) == (["true"], "7")
    assert imitate(path, "pytest").args == []


def test_unittest_is_given_only_the_projects_own_tests(record):
    path = record("-v tests.test_a.Case.test_b os.abort tests.test_a.os.abort", runner="unittest")
    assert imitate(path, "unittest").args == ["tests.test_a.Case.test_b", "-v"]
    assert imitate(record("discover -s /etc -t tests", runner="unittest"), "unittest").args == [
        "discover",
        "-t",
        "tests",
    ]


def test_each_workers_order(record):
    tests = [ran("a", "gw1", 2), ran("b", "gw0", 3), ran("c", "gw1", 1), TestResult(id="d", verdict="not_run")]
    like = imitate(record(tests=tests, workers=2))
    assert (like.order, like.layer["workers"]) == ([["b", "d"], ["c", "a"]], 2)
    assert imitate(record(tests=tests[::2], workers=2)).order == [[], ["c", "a"]]
    assert imitate(record(tests=tests, workers=2), given={"workers": 0}).order == [["c", "a", "b", "d"]]


def test_the_round_and_the_shard_that_went_badly_are_taken(record):
    steps = [Step(runner="pytest", round=number, hash_seed=str(number)) for number in (1, 2, 3)]
    assert imitate(record(steps=steps, tests=[ran("a", "main", 0, "failed", round=2)])).hash_seed == "2"


def test_of_merged_shards_the_red_ones_facts_are_taken(record, project):
    def shard(index, exit_code):
        step = Step(runner="pytest", hash_seed=str(index), args=["-k", f"part{index}"])
        machine = Machine(values={"TZ": f"Zone{index}"})
        return MergedShard(
            index=index, count=2, lane=f"shard{index}", exit_code=exit_code, steps=[step], machine=machine
        )

    tests = [ran("a", "shard1/main", 0, shard=1), ran("b", "shard2/main", 0, shard=2)]
    tests += [ran("c", "shard2/main", 1, "crashed", shard=2)]
    shards = [shard(1, 0), shard(2, 1)]
    merged = Summary(exit_code=1, counts={}, tests=tests, steps=shards[0].steps, shards=shards)
    (project.path / "merged.json").write_bytes(msgspec.json.encode(merged))
    like = imitate("merged.json")
    assert (like.order, like.hash_seed, like.args) == ([["b", "c"]], "2", ["-k", "part2"])
    assert like.layer["env"]["TZ"] == "Zone2"


@pytest.mark.parametrize("masked", ["--db-password=***", "--token ***", "--dsn=pg://me:***@db"])
def test_masked_arguments_are_named_unless_the_user_gives_them(record, masked):
    like = imitate(path := record(f"-q {masked}"))
    assert like.args == ["-q"]
    assert like.sentences[1].replace("'", "") == f"Masked as secrets in that run, so give them yourself: {masked}"
    assert not imitate(path, args=masked.replace("***", "real").split()).masked


def test_lower_limits_and_missing_variables_are_taken(record, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    machine = Machine(variables=["HOME"], limits={"nofile": 64, "stack": -1, "bogus": 1})
    path = record(machine=machine, settings=Settings(pin_seed=0, pin_date="some day"))
    like = imitate(path)
    assert (like.layer["ulimit"], like.layer["pin_seed"]) == (("nofile=64",), 0)
    assert "TZ" in like.layer["unset_env"]
    assert like.left_out == ["--pin-date 'some day'"]
    assert "ulimit" not in imitate(path, "exec", ["true"]).layer


def test_what_could_not_be_matched_is_said(record):
    machine = Machine(gpus=["0: Imaginary 9000"], variables=["ONLY_SET_THERE"])
    like = imitate(record(machine=machine, cpus=9999, python="3.2.1", packages={"pytest": "1.0", "absent": "2"}))
    said = "\n".join(like.sentences)
    assert "cpus" not in like.layer
    assert all(each in said for each in ("9999 CPUs", "Imaginary", "ONLY_SET_THERE", "3.2.1", "pytest 1.0", "absent 2"))


def test_a_parallel_run_is_repeated_worker_for_worker(project):
    test = """
        import os, pytest

        @pytest.mark.parametrize("n", range(12))
        def test_look(n, worker_id):
            with open(f"seen-{worker_id}", "a") as seen:
                print(n, hash("text"), os.environ["MODE"], file=seen)
        """
    project.write({"test_a.py": test, "cache/x": ""})
    project.proctor("run", "-n", "2", "--env", "MODE=ci", "--wipe", "cache", "--json", "ci.json").expect(0)
    there = {path.name: path.read_text() for path in project.path.glob("seen-*")}
    for name in there:
        os.unlink(project.path / name)
    result = project.write({"cache/x": ""}).run("--like", "ci.json").expect(0)
    assert {path.name: path.read_text() for path in project.path.glob("seen-*")} == there
    assert (project.path / "cache/x").exists()
    assert "Left out" in result.output
    assert result.summary["counts"] == json.loads(project.read("ci.json"))["counts"]
