"""A timeout raises in the test, which tears down as usual, and the same process goes on."""

import sys

import pytest
from support import thorough

MODES = pytest.mark.parametrize("mode", [[], thorough(["-n", "1"]), thorough(["--isolate", "module"])], ids=str)
NOTES = """
    import os, time
    def note(text):
        with open("notes", "a") as notes: print(text, file=notes)
    def hang(name):
        try: time.sleep(100)
        except Exception: note("caught")
        finally: note(name)
"""


def processes_of(result):
    return {attempt["pid"] for test in result.summary["tests"] for attempt in test["attempts"]}


@pytest.mark.needs("sh")
@MODES
def test_each_phase_is_interrupted_under_pytest(project, mode):
    project.write({"notes.py": NOTES, "test_a.py": """
        import asyncio, logging, subprocess, time, pytest
        from notes import hang, note
        pytestmark = pytest.mark.proctor(timeout=0.4)
        @pytest.fixture
        def rig():
            yield
            note("rig down")
        @pytest.fixture
        def stuck_up(rig): hang("setup")
        @pytest.fixture
        def stuck_down(rig):
            yield
            hang("teardown")
        def test_setup(stuck_up): pass
        def test_call(rig):
            logging.warning("asked for licence %d", 42)
            subprocess.Popen(["sleep", "100"])
            hang("call")
        def test_teardown(stuck_down): pass
        @pytest.mark.xfail
        def test_turns_it_into_a_skip():
            try: time.sleep(100)
            except BaseException: pytest.skip("too slow")
        def test_in_a_background_task():
            async def blocks(): hang("task")
            async def main():
                task = asyncio.create_task(blocks())
                await asyncio.Event().wait()
            asyncio.run(main())
        def test_awaits_in_a_loop_that_stays_open():
            async def waits():
                try: await asyncio.Event().wait()
                finally: note(await asyncio.sleep(0, "coroutine"))
            asyncio.new_event_loop().run_until_complete(waits())
        @pytest.mark.proctor(timeout=60)
        def test_next(): pass
    """})  # fmt: skip
    result = project.run(*mode).expect(1)
    assert list(result.verdicts.values()) == ["timeout"] * 6 + ["passed"]
    assert project.read("notes") == "setup\nrig down\ncall\nrig down\nteardown\nrig down\ntask\ncoroutine\n"
    assert len(processes_of(result)) == 1
    assert [each["kind"] for each in result.incidents()] == ["timeout"] * 6
    assert "locks.py" in result.output  # where the coroutine was waiting
    assert "asked for licence 42" in result.output


@MODES
@pytest.mark.skipif(
    sys.version_info < (3, 11), reason="an IsolatedAsyncioTestCase cannot be cancelled, so it is killed"
)
def test_each_phase_is_interrupted_under_unittest(project, mode):
    project.write({"notes.py": NOTES, "proctor.toml": """
        [[override]]
        match = "*hangs*"
        timeout = 0.4
    """, "test_a.py": """
        import asyncio, unittest
        from notes import hang, note
        class A(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                cls.addClassCleanup(note, "class cleanup")
                hang("class")
            def test_1_hangs(self): pass
            def test_2(self): pass
        class B(unittest.TestCase):
            def tearDown(self): note("down")
            @unittest.expectedFailure
            def test_1_hangs(self): hang("call")
            def test_2_hangs(self):
                self.addCleanup(note, "last cleanup")
                self.addCleanup(hang, "cleanup")
        class C(unittest.IsolatedAsyncioTestCase):
            async def test_1_hangs(self):
                try: await asyncio.Event().wait()
                finally: note("coroutine")
            async def test_2(self): pass
    """})  # fmt: skip
    result = project.run(*mode, command="unittest").expect(1)
    assert list(result.verdicts.values()) == ["timeout", "failed", "timeout", "timeout", "timeout", "passed"]
    assert project.read("notes") == "class\nclass cleanup\ncall\ndown\ndown\ncleanup\nlast cleanup\ncoroutine\n"
    assert len(processes_of(result)) == 1
    assert "FAILED (errors=4)" in result.output


@pytest.mark.parametrize("command", ["run", "unittest"])
@pytest.mark.parametrize("mode", [[], thorough(["-n", "1"])], ids=str)
def test_the_deadline_lets_fixtures_tear_down(project, command, mode):
    project.write({"notes.py": NOTES, "test_a.py": """
        import unittest
        from notes import hang, note
        def tearDownModule(): note("module down")
        class A(unittest.TestCase):
            def tearDown(self): note("down")
            def test_1(self): hang("call")
            def test_2(self): note("ran")
    """})  # fmt: skip
    result = project.run(*mode, "--deadline", "8", command=command).expect(1)
    assert project.read("notes") == "call\ndown\nmodule down\n"
    assert list(result.verdicts.values()) == ["not_run", "not_run"]


@pytest.mark.parametrize("command", ["run", thorough("unittest")])
def test_a_timeout_is_retried_on_request(project, command):
    project.write({"test_a.py": """
        import os, time, unittest
        class A(unittest.TestCase):
            def test_stalls_once(self):
                if not os.path.exists("tried"):
                    open("tried", "w").close()
                    time.sleep(100)
    """})  # fmt: skip
    result = project.run("--timeout", "1", "--retries", "1", "--retry-on", "timeout", command=command).expect(0)
    assert [each["verdict"] for each in result.summary["tests"][0]["attempts"]] == ["timeout", "passed"]


@pytest.mark.parametrize("command", ["run", thorough("unittest")])
@MODES
def test_private_directories_are_new_after_a_timeout(project, command, mode):
    project.write({"notes.py": NOTES, "test_a.py": """
        import os, unittest
        from notes import hang, note
        def tearDownModule(): note("module down")
        class A(unittest.TestCase):
            def test_1(self):
                os.mkdir(os.environ["CACHE"] + "/half-written")
                hang("call")
            def test_2(self): self.assertEqual(os.listdir(os.environ["CACHE"]), [])
    """})  # fmt: skip
    result = project.run(*mode, "--timeout", "1", "--private", "CACHE", command=command).expect(1)
    assert list(result.verdicts.values()) == ["timeout", "passed"]
    assert project.read("notes") == "call\nmodule down\nmodule down\n"
