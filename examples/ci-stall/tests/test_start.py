import os
import subprocess
import sys

import pytest
import simulator

from proctor.testing import span


@pytest.mark.parametrize("steps", range(1, int(os.environ.get("SCENARIOS", "6")) + 1))
def test_start(steps):
    with span("start-up"):
        result = subprocess.run([sys.executable, simulator.__file__, str(steps)], capture_output=True, check=True)
    assert sum(map(int, result.stdout.split())) == steps
