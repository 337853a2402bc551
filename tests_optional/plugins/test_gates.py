"""What plugins judge, count or delete for a whole run, where the run has had more than one process."""

import json
import re

import pytest
from support import thorough

MODES = pytest.mark.parametrize("mode", [[], thorough(["-n", "2"]), thorough(["--isolate", "module"])], ids=str)
DIES_ONCE = """
    import os
    def test_dies_once():
        if not os.path.exists("died"):
            open("died", "w").close()
            os._exit(3)
"""


@MODES
def test_a_coverage_threshold_is_red_unless_a_death_may_explain_it(project_with, mode):
    project = project_with("project", "pytest-cov", "pytest-xdist")
    project.write({"shop.py": "def tax():\n    return 5", "test_a.py": "import shop\ndef test_a(): pass"})
    options = [*mode, "--cov=shop", "--cov-fail-under=100", "--retries", "1"]
    (incident,) = project.run(*options).expect(1).incidents()
    assert "below the required 100" in incident["detail"]
    assert project.write({"test_b.py": DIES_ONCE}).run(*options).expect(10).incidents("gate")


def test_preloading_hides_no_coverage(project_with):
    project = project_with("project", "pytest-cov")
    project.write({"shop.py": "RATE = 5", "test_a.py": "import shop\ndef test_a(): pass"})
    options = ["--isolate", "module", "--preload", "shop", "--cov=shop", "--cov-fail-under=100"]
    project.run(*options, env={"PYTHONPATH": "."}).expect(0)


@pytest.mark.parametrize("mode", [[], thorough(["--isolate", "module"])], ids=str)
def test_a_slower_benchmark_fails_though_a_later_test_died(project_with, mode):
    project = project_with("project", "pytest-benchmark")
    speed = "import time\ndef test_speed(benchmark): benchmark.pedantic(time.sleep, ({},), rounds=3)"
    project.write({"test_a.py": speed.format(0)}).run(*mode, "--benchmark-autosave").expect(0)
    project.write({"test_a.py": speed.format(0.05), "test_b.py": DIES_ONCE})
    result = project.run(*mode, "--retries", "1", "--benchmark-compare", "--benchmark-compare-fail=min:99%").expect(1)
    assert "Performance has regressed" in result.incidents("error")[0]["detail"]


@MODES
def test_reruns_cover_a_timeout_and_their_pause_is_on_no_clock(project_with, mode):
    project = project_with("project", "pytest-rerunfailures", "pytest-timeout", "pytest-xdist")
    project.write({"test_a.py": """
        import pytest, time
        tries = []
        @pytest.mark.flaky(reruns=2, reruns_delay=1.5, only_rerun="Timeout")
        @pytest.mark.timeout(1)
        def test_stalls_once():
            tries.append(1)
            time.sleep(100 * (len(tries) == 1))
    """})  # fmt: skip
    result = project.run(*mode, "--fail-on-flaky").expect(7)
    assert [each["verdict"] for each in result.summary["tests"][0]["attempts"]] == ["timeout", "passed"]


def test_reruns_cover_a_dead_worker_within_the_suites_limit(project_with):
    project = project_with("project", "pytest-rerunfailures", "pytest-xdist")
    project.write({"test_a.py": DIES_ONCE, "test_b.py": "import os\ndef test_dies(): os._exit(3)"})
    result = project.run("-n", "1", "--reruns", "5", "--max-suite-reruns", "2").expect(1)
    assert sum(len(test["attempts"]) for test in result.summary["tests"]) == 4


def test_workers_go_on_when_the_server_for_reruns_dies_with_the_lead(project_with):
    project = project_with("project", "pytest-rerunfailures", "pytest-xdist")
    project.write({f"test_{name}.py": "import time\ndef test_x(): time.sleep(0.2)" for name in "abc"})
    project.write({"conftest.py": """
        import os
        def pytest_runtest_logreport(report): hasattr(report, "node") and os._exit(9)
    """})  # fmt: skip
    assert project.run("--isolate", "module", "--reruns", "1").expect(1).summary["counts"]["passed"] == 3


@MODES
def test_every_process_has_the_same_random_seed(project_with, mode):
    project = project_with("project", "pytest-randomly", "pytest-xdist")
    project.write({f"test_{name}.py": """
        import os, pytest
        @pytest.mark.parametrize("n", range(3))
        def test_n(n, request):
            with open("seeds", "a") as log: print(request.config.option.randomly_seed, file=log)
            n != 1 or os.abort()
    """ for name in "ab"})  # fmt: skip
    result = project.run(*mode).expect(1)
    assert project.read("seeds").split() == [re.search(r"randomly-seed=(\d+)", result.output)[1]] * 6


@pytest.mark.thorough
@MODES
def test_no_snapshot_is_lost_and_unused_ones_are_found(project_with, mode):
    body = """
        import os
        def test_before(snapshot): assert snapshot == "before"
        def test_maybe_dies(snapshot): assert snapshot == (os.path.exists("die") and os.abort() or "alive")
        def test_after(snapshot): assert snapshot == "after"
    """
    project = project_with("project", "syrupy", "pytest-xdist").write({"test_a.py": body, "test_b.py": body})
    project.run(*mode, "--snapshot-update").expect(0)
    whole = project.read("__snapshots__/test_b.ambr")
    project.write({"die": ""}).run(*mode, "--snapshot-update").expect(1)
    assert project.read("__snapshots__/test_b.ambr") == whole
    (project.path / "die").unlink()
    assert "1 snapshot unused" in project.write({"test_b.py": body.rsplit("def ", 1)[0]}).run(*mode).expect(1).output


@pytest.mark.parametrize("mode", [[], thorough(["-n", "1"]), thorough(["--isolate", "module"])], ids=str)
def test_unused_snapshots_are_judged_though_a_process_died(project_with, mode):
    project = project_with("project", "syrupy", "pytest-xdist")
    body = """
        import os, pytest
        from syrupy.extensions.image import PNGImageSnapshotExtension as PNG
        def test_picture(snapshot): assert snapshot(name="logo", extension_class=PNG) == b"picture"
        def test_text(snapshot): assert snapshot == "text"
        @pytest.mark.skipif(os.path.exists("test_b.py"), reason="its snapshot stays")
        def test_skips(snapshot): assert snapshot == "kept"
    """
    project.write({"test_a.py": body}).command("pytest", "--snapshot-update").expect(0)
    project.write({"test_b.py": DIES_ONCE, "test_c.py": "def test_c(): pass"}).run(*mode, "--retries", "1").expect(0)
    (project.path / "died").unlink()
    result = project.write({"test_a.py": body.replace("test_text", "text")}).run(*mode, "--retries", "1").expect(1)
    assert "1 snapshot unused" in result.output


def test_dependencies_reach_across_a_death(project_with):
    project = project_with("project", "pytest-dependency")
    project.write({"test_a.py": """
        import os, pytest
        @pytest.mark.dependency()
        def test_first(): pass
        def test_dies(): os.abort()
        @pytest.mark.dependency(depends=["test_first"])
        def test_follows(): pass
        @pytest.mark.proctor(isolate=True)
        def test_apart(): pass
    """})  # fmt: skip
    assert project.run().expect(1).verdicts["test_a.py::test_follows"] == "passed"


def test_a_retried_scenario_is_in_the_cucumber_file_once(project_with):
    project = project_with("project", "pytest-bdd")
    project.write({"shop.feature": "Feature: Shop\n  Scenario: Pay\n    Given a till", "test_a.py": """
        import os
        from pytest_bdd import given, scenarios
        scenarios("shop.feature")
        @given("a till")
        def till(): assert os.path.exists("open") or open("open", "w").close()
    """})  # fmt: skip
    project.run("--cucumberjson", "out.json", "--retries", "1", "--retry-on", "failure").expect(0)
    assert len(json.loads(project.read("out.json"))[0]["elements"]) == 1
