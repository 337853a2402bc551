"""What only a test's own process can tell: its last stack, its memory, and which failures must not count."""

import pytest
from support import thorough

COMMANDS = pytest.mark.parametrize("command", ["run", "unittest"])


@pytest.mark.needs("linux tools")
def test_the_crashing_thread_is_shown_among_many_in_a_python_without_memfd(project):
    project.write({"site/sitecustomize.py": "import os; del os.memfd_create", "test_a.py": """
        import os, threading, time
        def dive(depth): dive(depth - 1) if depth else time.sleep(100)
        def the_last_straw(): os.abort()
        def test_dies():
            for _ in range(95): threading.Thread(target=dive, args=(90,), daemon=True).start()
            the_last_straw()
    """})  # fmt: skip
    (incident,) = project.run("--env", "PYTHONPATH=site").expect(1).incidents()
    assert "the_last_straw" in incident["report"].split("another thread")[0]


@COMMANDS
@pytest.mark.parametrize("mode", [[], thorough(["-n", "1"])], ids=str)
def test_memory_and_quarantine(project, command, mode):
    project.write({"proctor.toml": """
        [[override]]
        match = "*known*"
        quarantine = "ticket 412"
    """, "test_a.py": """
        import os, unittest
        kept = []
        class A(unittest.TestCase):
            def test_1_peaks(self): b"x" * (100 << 20)
            def test_2_keeps(self): kept.append(b"x" * (30 << 20))
            def test_3_known_to_fail(self): self.fail("the valve is worn")
            def test_4_known_to_die(self): os.abort()
            def test_5_small(self): pass
    """})  # fmt: skip
    stop_early = ["-x"] if command == "run" else ["-f"]
    result = project.run(*mode, *stop_early, command=command).expect(0)
    peaks, keeps, _, _, small = (test["attempts"][0] for test in result.summary["tests"])
    assert list(result.verdicts.values()) == ["passed", "passed", "failed", "crashed", "passed"]
    assert peaks["memory"] > small["memory"] + (80 << 20)
    assert keeps["memory"] < peaks["memory"] - (50 << 20)
    assert keeps["memory_gained"] > 25 << 20
    assert "the valve is worn" in result.output
