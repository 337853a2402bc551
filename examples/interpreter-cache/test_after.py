"""`run_process` names the crash, avoids the shared cache, and recovers when its own cache is torn."""

import os

import pytest
from powershell import BANNER, DONE, INSTALL, PWSH, profile_in, tear

from proctor.testing import CrashWarning, ProcessCrash, run_process

PRIVATE = ["XDG_CACHE_HOME"]


def install(destination, **options):
    return run_process([*INSTALL, destination], crash_output=[BANNER], done_marker=DONE, timeout=120, **options)


def private_cache():
    return run_process([*PWSH, "-Command", "$env:XDG_CACHE_HOME"], private=PRIVATE).stdout.strip()


def test_a_start_on_a_torn_cache_is_named(torn_cache, tmp_path):
    with pytest.raises(ProcessCrash, match="pwsh gave no verdict") as crash:
        install(tmp_path, attempts=1)
    print(crash.value)
    assert not (tmp_path / "tool.txt").exists()


def test_a_private_cache_avoids_the_torn_one(torn_cache, tmp_path):
    torn = profile_in(torn_cache).read_bytes()
    assert len(install(tmp_path, private=PRIVATE).attempts) == 1
    assert (tmp_path / "tool.txt").exists()
    assert profile_in(torn_cache).read_bytes() == torn


def test_a_torn_private_cache_is_replaced(tmp_path):
    tear(cache := private_cache())
    with pytest.warns(CrashWarning, match="pwsh .*; trying again"):
        result = install(tmp_path, private=PRIVATE)
    assert len(result.attempts) == 2
    assert (tmp_path / "tool.txt").exists()
    assert private_cache() != cache and not os.path.exists(cache)


def test_a_real_failure_of_the_installer_is_not_retried(tmp_path):
    result = install(tmp_path / "missing", private=PRIVATE)
    assert (result.returncode, len(result.attempts)) == (1, 1)
