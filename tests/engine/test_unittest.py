import re

import pytest
from support import MODES

EVERY_OUTCOME = {
    "tests/__init__.py": "",
    "tests/test_a.py": """
        import unittest
        class Own(unittest.TestCase):
            def test_passed(self): pass
            def test_failed(self): self.assertEqual(41, 42)
            def test_failed_cleanup(self): self.addCleanup(lambda: 1 / 0)
            def test_failed_part(self):
                for n in range(3):
                    with self.subTest(n=n): self.assertNotEqual(n, 1, "part-1-is-wrong")
            def test_passed_with_a_skipped_part(self):
                for n in range(2):
                    with self.subTest(n=n): n and self.skipTest("half")
            @unittest.expectedFailure
            def test_xfailed(self): self.fail()
            @unittest.expectedFailure
            def test_failed_unexpected_success(self): pass
            @unittest.skip("not here")
            def test_skipped(self): pass
    """,
    "tests/test_b.py": """
        import unittest
        class BadStart(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError("no rig")
            def test_failed_one(self): pass
            def test_failed_two(self): pass
        class BadEnd(unittest.TestCase):
            @classmethod
            def tearDownClass(cls): raise OSError("stuck rig")
            def test_failed_at_the_end(self): pass
    """,
    "tests/test_c.py": """
        import unittest
        def setUpModule(): raise unittest.SkipTest("needs a GPU")
        class Skips(unittest.TestCase):
            def test_skipped_one(self): pass
            def test_skipped_two(self): pass
    """,
    "tests/test_failed.py": "def broken(:",
}


def run(project, *arguments, **options):
    return project.run(*arguments, command="unittest", **options)


def totals(output):
    return re.findall(r"^Ran \d+|^(?:OK|FAILED).*", output, re.MULTILINE)


@MODES
def test_every_outcome_has_its_verdict_and_unittests_own_totals(project, mode):
    result = run(
        project.write(EVERY_OUTCOME), *mode, "--dist", "loadfile", "discover", "-s", "tests", "-t", "."
    ).expect(1)
    assert all(name.rpartition(".")[2].split("_")[1] == verdict for name, verdict in result.verdicts.items())
    assert len(result.verdicts) == 14 and "part-1-is-wrong" in result.output
    assert totals(result.output) == totals(project.command("python", "-m", "unittest").output)


@pytest.mark.parametrize(
    "arguments", [["-v"], ["-f"], ["-b", "-k", "part"], ["tests.test_a.Own.test_failed", "tests/test_c.py"]]
)
def test_serial_output_is_unittests(project, arguments):
    plain = project.write(EVERY_OUTCOME).command("python", "-m", "unittest", *arguments)
    ours = project.proctor("unittest", *arguments).expect(plain.status)

    def comparable(output):
        return re.sub(r' in [\d.]+s|  File "[^"]*(/_agent/|/unittest/).*\n(    .*\n)*', "", output)

    assert comparable(ours.output).startswith(comparable(plain.output))


@pytest.mark.needs("sh")
@MODES
def test_crashes_hangs_and_leaks(project, mode):
    project.write({"test_a.py": """
        import os, subprocess, time, unittest
        class Kernel(unittest.TestCase):
            @classmethod
            def setUpClass(cls): cls.server = subprocess.Popen(["sleep", "100"])
            def test_1_dies(self): os.abort()
            def test_2_hangs(self): time.sleep(100)
            def test_3_leaks(self): subprocess.Popen(["sleep", "101"])
            def test_4_has_its_server(self): self.assertIsNone(self.server.poll())
    """, "test_b.py": "import os; os.abort()", "test_c.py": """
        import os, unittest
        def tearDownModule(): os.abort()
        class Last(unittest.TestCase):
            def test_ok(self): pass
    """})  # fmt: skip
    result = run(project, *mode, "--timeout", "2", "--leaks", "kill", "--dist", "loadfile").expect(1)
    assert [verdict for _, verdict in sorted(result.verdicts.items())] == ["crashed", "timeout", *["passed"] * 3]
    assert {(each["kind"], each["subject"]) for each in result.incidents()} == {
        ("crash", "test_a.Kernel.test_1_dies"),
        ("timeout", "test_a.Kernel.test_2_hangs"),
        ("leak", "test_a.Kernel.test_3_leaks"),
        ("leak", "setUpClass (test_a.Kernel)"),
        ("crash", "test_b"),
        ("crash", "tearDownModule (test_c)"),
    }


@MODES
def test_load_tests_and_suites_of_their_own_kind(project, mode):
    project.write({"pkg/__init__.py": """
        import os
        def load_tests(loader, tests, pattern): return loader.discover(os.path.dirname(__file__), pattern)
    """, "pkg/test_a.py": """
        import os, unittest
        class Rigged(unittest.TestSuite):
            def run(self, result):
                os.environ["RIG"] = "up"
                return super().run(result)
        class Chosen(unittest.TestCase):
            def check_rig(self): self.assertEqual(os.environ["RIG"], "up")
            def test_dropped(self): self.fail()
        def load_tests(loader, tests, pattern): return Rigged([Chosen("check_rig"), Chosen("check_rig")])
    """})  # fmt: skip
    assert [test["verdict"] for test in run(project, *mode).expect(0).summary["tests"]] == ["passed"] * 2


@MODES
def test_a_named_module_that_cannot_be_imported_stops_no_other(project, mode):
    result = run(project.write(EVERY_OUTCOME), *mode, "tests.test_failed", "absent", "tests.test_a.Own.test_passed")
    assert sorted(result.expect(1).verdicts.values()) == ["failed", "failed", "passed"]


@MODES
def test_retries(project, mode):
    project.write({"test_a.py": """
        import os, unittest
        def first(name): return not os.path.exists(name) and not open(name, "w").close()
        class Flaky(unittest.TestCase):
            def test_a_wrong(self): self.assertFalse(first("wrong"))
            def test_b_dies(self): first("dies") and os.abort()
    """})  # fmt: skip
    result = run(project, *mode, "--retries", "1", "--retry-on", "crash,failure").expect(0)
    assert [test["flaky"] for test in result.summary["tests"]] == [True, True]
    assert totals(result.output) == ["Ran 2", "OK"]


@pytest.mark.parametrize(("arguments", "status"), [([], 5), (["--absent"], 4), (["discover", "-s", "absent"], 4)])
def test_exit_statuses(project, arguments, status):
    assert "Traceback" not in run(project, *arguments).expect(status).output
