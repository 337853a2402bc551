"""A hang, a crash and a leak, among tests that pass. Plain pytest would sit here for a minute, and then die."""

import ctypes
import resource
import subprocess
import sys
from pathlib import Path

import pytest

SIMULATOR = [sys.executable, str(Path(__file__).with_name("simulator.py"))]


def test_simulator_starts():
    subprocess.run([*SIMULATOR, "quick"], check=True)


def test_leaves_a_daemon():
    subprocess.run([*SIMULATOR, "with-telemetry"], check=True)


@pytest.mark.proctor(timeout=2)
def test_hangs():
    print("asking for a licence")
    subprocess.run([*SIMULATOR, "licensed"], check=True)


def test_crashes():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print("launching the kernel")
    ctypes.string_at(0)


def test_still_runs():
    assert sum(range(10)) == 45
