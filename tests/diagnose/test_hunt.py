"""`hunt` on real suites."""

import json
import os
import signal

import pytest

SUITE = {
    "shop.py": "tax, users, handlers = 20, set(), []\n",
    "test_a.py": """
        import shop

        def test_total(): assert shop.tax == 20
        def test_invoice(): assert shop.tax == 20
        def test_broken(): assert 1 == 2
        def test_holiday(): shop.tax = 0

        def test_twice():
            shop.handlers.append(print)
            assert len(shop.handlers) == 1
        """,
}


def hunt(project, *args, status=0):
    result = project.proctor("hunt", "--json", "hunt.json", *args).expect(status)
    assert not project.survivors()
    return json.loads(project.read("hunt.json")) | {"output": result.output}


def causes(found):
    return {each["test"].partition("::")[2] or each["test"]: each["cause"] for each in found["findings"]}


@pytest.mark.needs("signals")
@pytest.mark.needs("signals")
def test_it_explains_what_three_rounds_find_and_groups_the_victims(project):
    conftest = """
        import os, time

        def pytest_sessionstart():
            if os.environ["PYTHONHASHSEED"] != "7":
                open("../stop", "w").close()
                time.sleep(100)
        """
    project.write(SUITE | {"conftest.py": conftest})
    args = "--json", "hunt.json", "--html", "hunt.html", "--fail-on-finding"
    process = project.start("proctor", "hunt", *args, env={"PYTHONHASHSEED": "7"})
    project.wait_for("../stop")  # the later rounds would only take time
    os.killpg(process.pid, signal.SIGINT)
    output = project.finish(process).expect(1).output
    found = json.loads(project.read("hunt.json"))
    assert causes(found) == {"test_total": "order", "test_invoice": "order", "test_twice": "repeat"}
    assert {each["state"][0]["name"] for each in found["findings"]} == {"shop.tax", "shop.handlers"}
    assert (found["always_failing"], found["complete"]) == (["test_a.py::test_broken"], False)
    assert output.count("culprit:   test_a.py::test_holiday") == 1
    assert "order, 2 tests" in project.read("hunt.html")
    assert not project.survivors()


@pytest.mark.thorough
def test_a_sound_suite_is_not_accused_even_if_a_set_clock_breaks_it(project):
    tests = """
        import os, time

        def test_fresh(tmp_path):
            (tmp_path / "new").touch()
            assert time.time() - os.path.getmtime(tmp_path / "new") < 100

        def test_other():
            '''
            >>> os.sep in os.getcwd()
            True
            '''
        """
    found = hunt(project.write({"test_a.py": tests}), "--fail-on-finding", "--doctest-modules")
    assert (found["findings"], found["complete"]) == ([], True)
    assert "other dates for test_a.py::test_fresh" in found["not_established"][0]


@pytest.mark.thorough
@pytest.mark.needs("linux tools")
def test_later_rounds_find_other_causes_under_unittest(project):
    tests = """
        import sys, time, unittest

        class Case(unittest.TestCase):
            def test_zone(self): self.assertEqual(time.localtime(0).tm_year, 1970)
            def test_locale(self): self.assertEqual(sys.getfilesystemencoding(), "utf-8")
        """
    found = hunt(project.write({"test_a.py": tests}), "--unittest", "--env", "TZ=UTC")
    assert causes(found) == {"test_a.Case.test_zone": "env", "test_a.Case.test_locale": "env"}


def test_a_nightly_job_that_never_got_to_look_is_not_green(project):
    project.write({"test_a.py": "import time\ndef test_slow(): time.sleep(100)\n"})
    found = hunt(project, "--budget", "2s", "--fail-on-finding", status=10)
    assert "budget of 2s ran out" in found["not_established"][0]


@pytest.mark.parametrize(
    ("args", "said"), [("", "selects no test"), ("--repeat 2", "--repeat"), ("--budget x", "--budget")]
)
def test_bad_input(project, args, said):
    [line] = project.proctor("hunt", *args.split()).expect(4).output.splitlines()
    assert said in line
