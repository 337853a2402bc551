"""`why` on real suites. The search's logic is tested, far more often, in test_search.py."""

import json
import os
import signal

import pytest
from support import thorough

HARMLESS = "def test_one(): pass\ndef test_two(): pass\n"
VICTIM = "import app\ndef test_victim(): assert not app.state\n"
TARGET = "test_b.py::test_victim"


@pytest.fixture
def suite(project):
    return project.write({"app.py": "state = []\n", "test_a.py": HARMLESS, "test_b.py": VICTIM})


def why(project, *args, test=TARGET):
    result = project.proctor("why", test, "--json", "why.json", *args).expect(0)
    assert not project.survivors()
    return json.loads(project.read("why.json")) | {"output": result.output}


def explains(project, found, cause, *culprits):
    assert (found["cause"], found["culprits"]) == (cause, list(culprits)), found["output"]
    command = found["reproduce"].replace("proctor run", "proctor run --json again.json", 1)
    project.command("sh", "-c", command).expect(1)
    verdicts = {
        test["verdict"] for test in json.loads(project.read("again.json"))["tests"] if test["id"] == found["test"]
    }
    assert verdicts & {"failed", "crashed", "timeout"}, command


def test_a_later_polluter_with_an_awkward_id_despite_the_users_options(suite):
    polluter = """
        import app, pytest

        def test_broken(): assert False

        @pytest.mark.parametrize("text", ["plain", "it's $(touch x) a::b [é]\\n"])
        def test_odd(text):
            if text != "plain":
                app.state.append(1)
        """
    suite.write({"test_c.py": polluter, "test_d.py": "import missing", "pytest.ini": "[pytest]\naddopts = -x -n 2\n"})
    found = why(suite, "--html", "why.html", "--", "--lf", "-k", "not one")
    explains(suite, found, "order", "test_c.py::test_odd[it's $(touch x) a::b [\\xe9]\\n]")
    assert "confirm" in found["output"] and "control" in suite.read("why.html")
    assert not (suite.path / "x").exists()


def test_two_that_pollute_together_in_a_suite_that_sorts_itself(suite):
    suite.write(
        {
            "conftest.py": "def pytest_collection_modifyitems(items): items.sort(key=lambda item: item.nodeid)\n",
            "test_b.py": "import app\ndef test_victim(): assert len(app.state) < 2\n",
            "test_c.py": "import app\ndef test_x(): app.state.append(1)\ndef test_y(): app.state.append(2)\n",
        }
    )
    explains(suite, why(suite), "order", "test_c.py::test_x", "test_c.py::test_y")


@pytest.mark.parametrize(
    ("tests", "culprit"), [("def test_idle(): pass", "test_c.py::test_idle"), thorough("", "test_c.py")]
)
def test_pollution_at_import(suite, tests, culprit):
    found = why(suite.write({"test_c.py": f"import app\napp.state.append(1)\n{tests}\n"}))
    explains(suite, found, "order", culprit)
    assert (found["at_import"], found["imports"]) == (True, ["test_c.py"])


@pytest.mark.thorough
def test_a_later_module_that_harms_it_only_when_imported_first(suite):
    victim = "import app\nseen = list(app.state)\ndef test_victim(): assert not seen\n"
    suite.write({"test_b.py": victim, "test_c.py": "import app\napp.state.append(1)\ndef test_idle(): pass\n"})
    explains(suite, why(suite), "order", "test_c.py::test_idle")


def test_a_leaked_process_that_makes_it_hang(suite):
    polluter = """
        import fcntl, subprocess

        def test_leaks():
            with open("lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                subprocess.Popen(["sleep", "100"], pass_fds=[lock.fileno()], start_new_session=True)
        """
    victim = "import fcntl\ndef test_victim():\n    with open('lock', 'w') as f: fcntl.flock(f, fcntl.LOCK_EX)\n"
    found = why(suite.write({"test_a.py": polluter, "test_b.py": victim}), "--timeout", "1")
    explains(suite, found, "order", "test_a.py::test_leaks")


@pytest.mark.thorough
def test_a_killed_server_that_makes_it_crash(suite):
    conftest = """
        import pytest, subprocess

        @pytest.fixture(scope="session")
        def server():
            with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
                yield process
        """
    suite.write(
        {
            "conftest.py": conftest,
            "test_a.py": "def test_kills(server): server.kill(); server.wait()\n" + HARMLESS,
            "test_b.py": "import os\ndef test_victim(server): server.poll() is None or os.abort()\n",
        }
    )
    explains(suite, why(suite), "order", "test_a.py::test_kills")


def test_the_last_run_gives_the_order_and_the_failure_to_explain(suite):
    victim = "from app import state\ndef test_victim():\n    assert state != ['early']\n    1 / (not state)\n"
    suite.write(
        {
            "test_a.py": "import app\ndef test_early(): app.state.append('early')\n",
            "test_b.py": victim,
            "test_c.py": "import app\ndef test_late(): app.state[:] = ['late']\n",
        }
    )
    suite.run("test_a.py", "test_c.py", "test_b.py").expect(1)
    found = why(suite)
    explains(suite, found, "order", "test_c.py::test_late")
    assert found["failure"].startswith("ZeroDivisionError")
    assert len(list(suite.path.glob(".proctor/runs/*"))) == 2  # the first, and the reproduction


@pytest.mark.thorough
def test_a_hash_seed_from_a_summary(suite):
    suite.write({"test_b.py": "import os\ndef test_victim(): assert os.environ['PYTHONHASHSEED'] != '4242'\n"})
    suite.proctor("run", "--json", "ci.json", env={"PYTHONHASHSEED": "4242"}).expect(1)
    explains(suite, why(suite, "--like", "ci.json"), "hash-seed")


@pytest.mark.thorough
def test_a_neighbour_that_ran_beside_it(suite):
    conftest = """
        import fcntl, os, pytest, time

        @pytest.fixture
        def others(request, worker_id):
            "Names the tests on other workers. All wait for each other, so that timing plays no part."
            count = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
            if count == 1:
                return ""
            with open(os.environ["PYTEST_XDIST_TESTRUNUID"], "a+") as board:
                print(request.node.name, file=board, flush=True)
                for _ in range(200):
                    board.seek(0)
                    if len(names := board.read().split()) >= count:
                        return names
                    time.sleep(0.01)
            return names
        """
    suite.write(
        {
            "conftest.py": conftest,
            "test_a.py": "def test_quiet(others): pass\ndef test_noisy(others): pass\n",
            "test_b.py": "def test_victim(others): assert 'test_noisy' not in others\n",
        }
    )
    explains(suite, why(suite), "parallel", "test_a.py::test_noisy")


@pytest.mark.thorough
def test_a_file_that_outlasts_the_run_is_found_with_wipe(suite):
    suite.write(
        {
            "test_a.py": "def test_writes(): open('stale', 'w').close()\n",
            "test_b.py": "import os\ndef test_victim(): assert not os.path.exists('stale')\n",
        }
    )
    found = why(suite)
    assert found["culprits"] == [] and "--wipe" in " ".join(found["not_established"])
    explains(suite, why(suite, "--wipe", "stale"), "order", "test_a.py::test_writes")


def test_a_secret_stays_out_of_the_result(suite):
    suite.write({"test_a.py": "import app, os\ndef test_x(): app.state.append(os.environ['API_TOKEN'])\n"})
    found = why(suite, "--env", "API_TOKEN=plum-quince-7")
    assert found["cause"] == "order" and "plum-quince" not in json.dumps(found)
    suite.command("sh", "-c", found["reproduce"], env={"API_TOKEN": "plum-quince-7"}).expect(1)


def test_a_test_that_always_hangs_is_cut_off_by_the_budget(suite):
    found = why(suite.write({"test_b.py": "import time\ndef test_victim(): time.sleep(110)\n"}), "--budget", "8s")
    assert found["cause"] == "always"
    assert "budget of 8s ran out" in found["not_established"][0]


def test_ctrl_c_reports_what_there_is(suite):
    suite.write({"test_a.py": "import time\ndef test_slow(): open('waiting', 'w').close(); time.sleep(100)\n"})
    process = suite.start("proctor", "why", TARGET, "--json", "why.json")
    suite.wait_for("waiting")
    os.killpg(process.pid, signal.SIGINT)
    suite.finish(process).expect(0)
    found = json.loads(suite.read("why.json"))
    assert (found["cause"], found["interrupted"], len(found["experiments"])) == ("not-reproduced", True, 1)
    assert not suite.survivors()


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("test_b.py::test_vitcim", TARGET),
        ("test_a.py", "2 tests"),
        ("test_c.py::test_x", "cannot be collected"),
        ("", "name the test"),
        (f"{TARGET} --budget soon", "--budget"),
        (f"{TARGET} --cpus 9999", "--cpus"),
        (f"{TARGET} --like nowhere.json", "nowhere.json"),
        (f"{TARGET} -- --no-such-option", "--no-such-option"),
    ],
)
def test_bad_input(suite, args, said):
    [line] = suite.write({"test_c.py": "import missing"}).proctor("why", *args.split()).expect(4).output.splitlines()
    assert said in line
