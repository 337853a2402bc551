"""Fails as if the installer were broken, though the installer never ran."""

import subprocess

from powershell import INSTALL


def test_install(torn_cache, tmp_path):
    result = subprocess.run([*INSTALL, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0
    assert (tmp_path / "tool.txt").exists()
