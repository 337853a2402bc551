"""`why` on real suites. The search's logic is tested, far more often, in test_search.py."""

import itertools
import json
import os
import signal
import socket

import pytest
from support import thorough

from proctor._os.machine import usable_cpus

HARMLESS = "def test_one(): pass\ndef test_two(): pass\n"
VICTIM = "import app\ndef test_victim(): assert not app.state\n"
TARGET = "test_b.py::test_victim"


@pytest.fixture
def suite(project):
    return project.write({"app.py": "state = []\n", "test_a.py": HARMLESS, "test_b.py": VICTIM})


def why(project, *args, test=TARGET, **options):
    result = project.proctor("why", test, "--json", "why.json", *args, **options).expect(0)
    assert not project.survivors()
    return json.loads(project.read("why.json")) | {"output": result.output}


def explains(project, found, cause, *culprits):
    assert (found["cause"], found["culprits"]) == (cause, list(culprits)), found["output"]
    command = found["reproduce"].replace(" -- ", " --json again.json -- ", 1)
    project.shell(command).expect(1)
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
    assert "state:     app.state: [] -> [1], at test_c.py:8" in found["output"]
    assert "test_c.py:8" in suite.read("why.html")
    assert not (suite.path / "x").exists()


@pytest.mark.thorough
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
    assert [(each["name"], each["line"]) for each in found["state"]] == [("app.state", "test_c.py:2")]


@pytest.mark.thorough
def test_a_later_module_that_harms_it_only_when_imported_first(suite):
    victim = "import app\nseen = list(app.state)\ndef test_victim(): assert not seen\n"
    suite.write({"test_b.py": victim, "test_c.py": "import app\napp.state.append(1)\ndef test_idle(): pass\n"})
    explains(suite, why(suite), "order", "test_c.py::test_idle")


@pytest.mark.needs("sh")
@pytest.mark.thorough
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


@pytest.mark.needs("sh")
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


@pytest.mark.needs("posix files")
@pytest.mark.thorough
def test_another_that_ran_beside_it(suite):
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
@pytest.mark.parametrize("write", ["open('stale', 'w').close()", "__import__('os').system('touch stale')"])
@pytest.mark.needs("sh")
def test_a_file_that_another_test_leaves(suite, write):
    suite.write(
        {
            "test_a.py": f"def test_writes(): {write}\n",
            "test_b.py": "import os\ndef test_victim(): assert not os.path.exists('stale')\n",
        }
    )
    found = why(suite)
    assert not (suite.path / "stale").exists()
    assert [(each["name"], each["line"]) for each in found["state"]] == [("stale", "test_a.py:1")]
    explains(suite, found, "order", "test_a.py::test_writes")  # which leaves the file

    found = why(suite)
    assert (suite.path / "stale").exists()
    assert "without stale" in found["finding"]
    explains(suite, found, "file", "test_a.py::test_writes")


@pytest.mark.thorough
def test_a_test_that_trips_on_what_it_wrote_the_last_time(suite):
    victim = """
        def test_victim():
            with open("rows.csv", "a+") as rows:
                rows.write("1,2\\n")
                assert rows.tell() < 10
        """
    found = why(suite.write({"test_b.py": victim, "rows.csv": "a,b\n"}))
    assert suite.read("rows.csv") == "a,b\n"
    explains(suite, found, "file")


@pytest.mark.thorough
@pytest.mark.needs("posix files")
def test_a_file_under_a_fixed_name_outside_the_project(suite, tmp_path_factory):
    home, temporary = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("temporary")
    where = "import os\nPATH = os.path.join(os.environ[os.environ['WHERE']], 'app.lock')\n"
    polluter = f"{where}def test_locks(): open(PATH, 'w').close()\n"
    suite.write({"test_a.py": polluter, "test_b.py": f"{where}def test_victim(): assert not os.path.exists(PATH)\n"})
    env = {"HOME": str(home), "TMPDIR": str(temporary)}
    found = why(suite, "--env", "WHERE=FIXED", "--env", f"FIXED={temporary}", env=env)
    assert found["culprits"] == ["test_a.py::test_locks"]
    assert f"without {temporary}/app.lock" in found["finding"]
    found = why(suite, "--env", "WHERE=HOME", env=env)
    assert (found["cause"], found["culprits"]) == ("order", ["test_a.py::test_locks"])
    assert [each["name"] for each in found["state"]] == ["$HOME/app.lock"]


CAUSES = {
    "repeat": ("seen = []", "seen.append(1); assert len(seen) == 1"),
    "seed": ("import random", "assert random.random() > 0.02"),
    "threads": (
        """import threading
        total = [0]
        def work():
            for _ in range(200):
                total[0] = (lambda n: n + 1)(total[0])""",
        "total[0] = 0; both = [threading.Thread(target=work) for _ in 'ab']; [each.start() for each in both]; "
        "[each.join() for each in both]; assert total == [400]",
    ),
    "listing-order": ("import glob, os", "assert glob.glob('*_[ab].py') == open('listed').read().split()"),
    "env": ("import sys", "assert sys.getfilesystemencoding() == 'utf-8'"),
    "date": ("from datetime import date", "assert (date.today().month, date.today().day) != (2, 29)"),
    "limit": ("import os", "[*map(os.close, [os.dup(0) for _ in range(300)])]"),
}


@pytest.mark.needs("linux tools")
@pytest.mark.parametrize("cause", ["seed", *(thorough(each) for each in CAUSES if each != "seed")])
def test_each_cause_is_found_and_its_command_fails(suite, cause):
    module, body = CAUSES[cause]
    listed = " ".join(name for name in os.listdir(suite.path) if name.startswith("test_"))
    suite.write({"test_b.py": f"        {module}\n        def test_victim(): {body}\n", "listed": listed})
    explains(suite, why(suite), cause)


@pytest.mark.thorough
def test_a_port_that_another_program_holds(suite):
    with socket.create_server(("127.0.0.1", 0)) as held:
        address = held.getsockname()
        found = why(suite.write({"test_b.py": f"import socket\ndef test_victim(): socket.create_server({address})\n"}))
        assert str(address[1]) in found["finding"]
        explains(suite, found, "port")


@pytest.mark.needs("linux tools")
def test_of_the_differences_from_another_run_the_one_that_matters_is_named(suite):
    suite.write({"test_b.py": "import time\ndef test_victim(): assert time.localtime(0).tm_year == 1970\n"})
    suite.proctor("run", "--json", "ci.json", env={"TZ": "WWW+8", "CI": "true", "OMP_NUM_THREADS": "1"}).expect(1)
    found = why(suite, "--like", "ci.json", env={"TZ": "UTC"})
    assert found["finding"].startswith("It fails with TZ=WWW+8 (the time zone) (")
    explains(suite, found, "env")


def test_unittest(suite):
    case = "import app, unittest\nclass Case(unittest.TestCase):\n    def test_it(self): {}\n"
    suite.write({"test_b.py": case.format("assert not app.state"), "test_c.py": case.format("app.state.append(1)")})
    found = why(suite, test="test_b.Case.test_it")
    assert [(each["name"], each["after"], each["line"]) for each in found["state"]] == [
        ("app.state", "[1]", "test_c.py:3")
    ]
    explains(suite, found, "order", "test_c.Case.test_it")


@pytest.mark.thorough
@pytest.mark.skipif(usable_cpus() < 2, reason="needs two CPUs")
@pytest.mark.parametrize("shares", [False, True])
def test_experiments_run_side_by_side_unless_they_share_something(suite, shares):
    victim = f"""
        import app, os, time

        def test_victim():
            if {shares}:
                open("lock", "x").close()
            start = time.time()
            time.sleep(1)
            print(start, time.time(), file=TIMES, flush=True)
            assert not app.state

        TIMES = open({str(suite.path.parent / "times")!r}, "a")
        """
    suite.write({"test_a.py": "import app\ndef test_x(): app.state.append(1)\n", "test_b.py": victim})
    assert why(suite, "-n", "2")["culprits"] == ["test_a.py::test_x"]
    spans = sorted(tuple(map(float, line.split())) for line in suite.read("../times").splitlines())
    assert any(later[0] < earlier[1] for earlier, later in itertools.pairwise(spans)) != shares


def test_a_secret_stays_out_of_the_result(suite):
    suite.write({"test_a.py": "import app, os\ndef test_x(): app.state.append(os.environ['API_TOKEN'])\n"})
    found = why(suite, "--env", "API_TOKEN=plum-quince-7")
    assert [each["after"] for each in found["state"]] == ["['***']"]
    assert "plum-quince" not in json.dumps(found)
    suite.shell(found["reproduce"], env={"API_TOKEN": "plum-quince-7"}).expect(1)


def test_a_test_that_always_hangs_is_cut_off_by_the_budget(suite):
    found = why(suite.write({"test_b.py": "import time\ndef test_victim(): time.sleep(110)\n"}), "--budget", "8s")
    assert found["cause"] == "always"
    assert "budget of 8s ran out" in found["not_established"][0]


@pytest.mark.needs("signals")
def test_ctrl_c_reports_what_there_is_and_leaves_the_files_as_they_were(suite):
    slow = "import os, time\ndef test_slow(): os.remove('data'); open('waiting', 'w').close(); time.sleep(100)\n"
    suite.write({"test_a.py": slow, "data": "precious", "notes": "old"})
    process = suite.start("proctor", "why", TARGET, "--json", "why.json")
    suite.wait_for("waiting")
    suite.write({"notes": "typed meanwhile"})
    os.killpg(process.pid, signal.SIGINT)
    suite.finish(process).expect(0)
    found = json.loads(suite.read("why.json"))
    assert (found["cause"], found["interrupted"], len(found["experiments"])) == ("not-reproduced", True, 1)
    assert (suite.read("data"), suite.read("notes")) == ("precious", "typed meanwhile")
    assert not (suite.path / "waiting").exists()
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
