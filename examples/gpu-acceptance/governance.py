# SPDX-License-Identifier: MIT
"""The project's own rule, checked in the same run as its tests: every source file names its licence."""

import sys
from pathlib import Path

patterns = ("*.py", "src/**/*.py", "src/**/*.c", "tests/**/*.py")
sources = sorted(path for pattern in patterns for path in Path(__file__).parent.glob(pattern))
unmarked = [path for path in sources if "SPDX-License-Identifier:" not in path.read_text().partition("\n")[0]]
for path in unmarked:
    print(f"{path}: the first line names no licence")
print(f"{len(sources) - len(unmarked)} of {len(sources)} source files name their licence")
sys.exit(1 if unmarked else 0)
