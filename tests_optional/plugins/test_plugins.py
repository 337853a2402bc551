"""Each plugin, for real, in each way of running. These need the `plugins` dependency group."""

import html
import json
import re

from support import MODES

pytestmark = MODES
IN_ORDER = ["-p", "no:randomly"]
SHOP = {
    "shop.py": """
        def tax(kind):
            if kind == "book":
                return 5
            if kind == "food":
                return 0
            raise ValueError(kind)
    """,
    "test_a.py": "from shop import tax\ndef test_book(): assert tax('book') == 5",
    "test_b.py": """
        import pytest
        from shop import tax
        @pytest.mark.proctor(isolate=True)
        def test_food(): assert tax("food") == 0
    """,
}


def test_cov_has_the_totals_of_plain_pytest(project, mode):
    options = ["--cov=shop", "--cov-branch", "--cov-report=json"]
    project.write(SHOP).command("pytest", *options).expect(0)
    plain = json.loads(project.read("coverage.json"))["totals"]
    (project.path / "coverage.json").unlink()
    project.run(*mode, *options).expect(0)
    assert json.loads(project.read("coverage.json"))["totals"] == plain and 50 < plain["percent_covered"] < 100
    project.run(*mode, *options, "--cov-fail-under=100").expect(1)


def test_cov_lost_in_a_crash_is_announced(project, mode):
    result = project.write(SHOP | {"test_c.py": "import os\ndef test_dies(): os.abort()"}).run(*mode, "--cov=shop")
    assert "coverage that a process had measured was lost" in result.expect(1).output and "TOTAL" in result.output


def test_timeout_is_taken_over(project, mode):
    project.write({"pytest.ini": "[pytest]\naddopts = --timeout 1", "test_a.py": """
        import pytest, signal, time
        def test_configured(): time.sleep(100)
        @pytest.mark.timeout(60)
        def test_longer():
            assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
            time.sleep(1.5)
        @pytest.mark.xfail
        def test_expected(): time.sleep(100)
    """})  # fmt: skip
    assert list(project.run(*mode, *IN_ORDER).expect(1).verdicts.values()) == ["timeout", "passed", "xfailed"]


def test_rerunfailures_attempts_are_kept(project, mode):
    project.write({"test_a.py": """
        import os, pytest
        tries = []
        @pytest.mark.flaky(reruns=2)
        def test_third_time():
            tries.append(1)
            assert len(tries) == 3
        def test_dies(): os.abort()
        @pytest.mark.flaky(reruns=1)
        def test_never(): assert False
    """})  # fmt: skip
    result = project.run(*mode, *IN_ORDER).expect(1)
    attempts = [[each["verdict"] for each in test["attempts"]] for test in result.summary["tests"]]
    assert attempts == [["failed", "failed", "passed"], ["crashed"], ["failed", "failed"]]
    assert "2 failed, 1 passed, 3 rerun" in result.output


def test_randomly_has_one_seed_in_every_process(project, mode):
    project.write({f"test_{name}.py": """
        import os, pytest
        @pytest.mark.parametrize("n", range(6))
        def test_n(n, request):
            with open("seeds", "a") as log: print(request.config.option.randomly_seed, file=log)
            n != 3 or os.abort()
    """ for name in "ab"})  # fmt: skip
    result = project.run(*mode).expect(1)
    seeds = project.read("seeds").split()
    assert len(seeds) == 12 and set(seeds) == {re.search(r"randomly-seed=(\d+)", result.output)[1]}


def test_asyncio(project, mode):
    project.write({"test_a.py": """
        import asyncio, pytest, pytest_asyncio
        pytestmark = pytest.mark.asyncio(loop_scope="module")
        @pytest_asyncio.fixture(scope="module", loop_scope="module")
        async def server():
            process = await asyncio.create_subprocess_exec("sleep", "100")
            yield process
            process.kill()
            await process.wait()
        async def test_one(server): assert server.returncode is None
        async def test_two(server): assert server.returncode is None
    """})  # fmt: skip
    assert project.run(*mode, "--leaks", "fail").expect(0).summary["counts"]["passed"] == 2


def test_html_has_a_row_for_every_test_the_crashed_one_too(project, mode):
    project.write({"test_a.py": "import os\ndef test_a(): pass\ndef test_dies(): os.abort()\ndef test_z(): assert 0"})
    project.run(*mode, *IN_ORDER, "--html", "report.html").expect(1)
    rows = json.loads(html.unescape(re.search(r'data-jsonblob="(.*?)"', project.read("report.html"))[1]))["tests"]
    assert sorted(each["result"] for row in rows.values() for each in row) == ["Failed", "Failed", "Passed"]


def test_django_gives_each_worker_a_database(project, mode):
    project.write({"pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings\npythonpath = .", "settings.py": """
        SECRET_KEY = "none"
        INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db", "TEST": {"NAME": "testdb"}}}
    """} | {f"test_{name}.py": """
        from django.contrib.auth.models import Group
        from django.db import connection
        def test_db(db, worker_id):
            Group.objects.create(name="one")
            assert connection.settings_dict["NAME"] == "testdb" + ("" if worker_id == "master" else f"_{worker_id}")
    """ for name in "ab"})  # fmt: skip
    assert project.run(*mode).expect(0).summary["counts"]["passed"] == 2


def test_hypothesis_shows_its_example_and_statistics(project, mode):
    project.write({"test_a.py": """
        from hypothesis import given, strategies
        @given(strategies.integers())
        def test_small(n): assert n < 1234
    """})  # fmt: skip
    output = project.run(*mode, "--hypothesis-show-statistics").expect(1).output
    assert "n=1234" in output and "during generate phase" in output


def test_syrupy_loses_no_snapshot_and_still_finds_unused_ones(project, mode):
    body = """
        import os
        def test_before(snapshot): assert snapshot == "before"
        def test_maybe_dies(snapshot): assert snapshot == (os.path.exists("die") and os.abort() or "alive")
        def test_after(snapshot): assert snapshot == "after"
    """
    project.write({"test_a.py": body, "test_b.py": body, "die": ""})
    project.run(*mode, *IN_ORDER, "--snapshot-update").expect(1)
    assert all(word in project.read("__snapshots__/test_a.ambr") for word in ("before", "after"))
    (project.path / "die").unlink()
    project.run(*mode, *IN_ORDER, "--snapshot-update").expect(0)
    whole = project.read("__snapshots__/test_b.ambr")
    project.write({"die": ""}).run(*mode, *IN_ORDER, "--snapshot-update").expect(1)
    assert project.read("__snapshots__/test_b.ambr") == whole
    (project.path / "die").unlink()
    project.run(*mode).expect(0)
    assert "1 snapshot unused" in project.write({"test_b.py": body.rsplit("def ", 1)[0]}).run(*mode).expect(1).output


def test_split_and_order_see_the_whole_suite(project, mode):
    project.write(
        {
            f"test_{name}.py": f"import pytest\n@pytest.mark.order({-at - 1})\ndef test_x(): pass"
            for at, name in enumerate("abcd")
        }
    )
    assert [name[5] for name in project.run(*mode, *IN_ORDER).expect(0).verdicts] == list("dcba")
    halves = [project.run(*mode, *IN_ORDER, "--splits", "2", "--group", group).expect(0).verdicts for group in "12"]
    assert [len(half) for half in halves] == [2, 2] and len(halves[0] | halves[1]) == 4


def test_pytests_own_options(project, mode):
    project.write({"test_a.py": """
        import time, warnings
        def test_slow(tmp_path):
            (tmp_path / "mine").touch(exist_ok=False)
            warnings.warn("a valve is worn")
            time.sleep(0.2)
    """, "test_b.py": """
        def test_parts(subtests):
            for n in range(2):
                with subtests.test(n=n): assert n
    """})  # fmt: skip
    failing = "import pytest, time\n@pytest.mark.parametrize('n', range(40))\ndef test_n(n): time.sleep(0.1) or 1 / 0"
    result = project.run(*mode, *IN_ORDER, "--durations", "1").expect(1)
    assert re.search(r"s call +test_a.py::test_slow", result.output)
    assert "SUBFAILED(n=0)" in result.output and "UserWarning: a valve is worn" in result.output
    assert list(project.run(*mode, *IN_ORDER, "--ff").expect(1).verdicts.values()) == ["failed", "passed"]
    assert list(project.run(*mode, *IN_ORDER, "--lf").expect(1).verdicts.values()) == ["failed"]
    project.write({"test_c.py": failing})
    counts = project.run(*mode, "test_c.py", "--maxfail", "3").expect(1).summary["counts"]
    assert 3 <= counts["failed"] <= 5 and counts["not_run"] == 40 - counts["failed"]
