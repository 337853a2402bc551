"""Loosens run_process's retry rule in a copy of the package, one way at a time, and checks that a test turns red.

Usage: python tests/testing/mutations.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import proctor

TESTS = Path(__file__).with_name("test_verdict_rule.py")
SIGNAL = "if attempt.returncode < 0:"
MARKER = "attempt.returncode == 0 and done_marker is not None"

# What is loosened: the file, the text as it is, and the text as it becomes.
MUTATIONS = {
    "a signal counts as a verdict": ("_attempt.py", SIGNAL, "if False:"),
    "only SIGSEGV counts as a crash": ("_attempt.py", SIGNAL, "if attempt.returncode == -11:"),
    "the marker excuses a signal": ("_attempt.py", SIGNAL, "if attempt.returncode < 0 and not done_marker:"),
    "a banner counts as a verdict": ("_attempt.py", "for banner in banners:", "for banner in banners[:0]:"),
    "only the first banner counts": ("_attempt.py", "for banner in banners:", "for banner in banners[:1]:"),
    "a banner on stderr is missed": ("_attempt.py", "for stream in streams:", "for stream in streams[:1]:"),
    "a missing marker counts as a verdict": ("_attempt.py", MARKER, "False"),
    "the last crash is returned": ("_run.py", "raise ProcessCrash(call.argv, made)", "break"),
    "a crash is not retried": ("_run.py", "len(made) >= allowed", "True"),
    "any bad status is retried": ("_attempt.py", SIGNAL, "if attempt.returncode != 0:"),
    "a status of 128 + signal is retried": ("_attempt.py", SIGNAL, "if not 0 <= attempt.returncode <= 128:"),
    "a bad status without the marker is retried": ("_attempt.py", MARKER, "done_marker is not None"),
    "a wrong answer after a crash is retried": (
        "_run.py",
        "if attempt.crash is None:",
        "if attempt.crash is None and (len(made) == 1 or attempt.returncode == 0):",
    ),
    "a timeout is retried": (
        "_run.py",
        "if attempt.crash == _TIMED_OUT:",
        "if attempt.crash == _TIMED_OUT and made[1:]:",
    ),
    "one attempt too many is made": ("_run.py", "len(made) >= allowed", "len(made) > allowed"),
}


def run_tests(copy: Path) -> subprocess.CompletedProcess[str]:
    env = os.environ | {"PYTHONPATH": str(copy), "PYTHONDONTWRITEBYTECODE": "1"}
    argv = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-p", "no:cacheprovider", str(TESTS)]
    return subprocess.run(argv, env=env, capture_output=True, text=True)


def main() -> int:
    survivors = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        shutil.copytree(Path(proctor.__file__).parent, copy / "proctor", ignore=shutil.ignore_patterns("__pycache__"))
        if (unchanged := run_tests(copy)).returncode != 0:
            sys.exit(f"the tests fail without any mutation:\n{unchanged.stdout}")
        for name, (file, old, new) in MUTATIONS.items():
            path = copy / "proctor" / "testing" / file
            source = path.read_text()
            if source.count(old) != 1:
                sys.exit(f"{file} no longer holds {old!r} exactly once; update the mutation {name!r}")
            path.write_text(source.replace(old, new))
            failed = [line.split()[1] for line in run_tests(copy).stdout.splitlines() if line.startswith("FAILED ")]
            path.write_text(source)
            survivors += not failed
            print(f"{name}: {'caught by ' + failed[0].rpartition('::')[2] if failed else 'SURVIVED'}", flush=True)
    print(f"{len(MUTATIONS) - survivors} of {len(MUTATIONS)} mutations were caught")
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main())
