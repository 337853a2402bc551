"""pytest's own options that look at the whole run, where its tests are spread over workers."""

import re

import pytest
from support import thorough


@pytest.mark.parametrize("mode", [thorough(["-n", "2"]), ["--isolate", "module"]], ids=str)
def test_durations_warnings_and_the_cache(project, mode):
    project.write({"test_a.py": """
        import time, warnings
        def test_slow():
            warnings.warn("a valve is worn")
            time.sleep(0.2)
    """, "test_b.py": "def test_wrong(): assert 1 == 2"})  # fmt: skip
    output = project.run(*mode, "--durations", "2").expect(1).output
    assert re.search(r"s call +test_a.py::test_slow", output)
    assert "UserWarning: a valve is worn" in output
    assert list(project.run(*mode, "--ff").expect(1).verdicts.values()) == ["failed", "passed"]
    assert list(project.run(*mode, "--lf").expect(1).verdicts.values()) == ["failed"]
