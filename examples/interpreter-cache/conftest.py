import subprocess

import pytest
from powershell import INSTALL, tear


@pytest.fixture(autouse=True)
def shared_cache(monkeypatch, tmp_path_factory):
    """Stands for ~/.cache, which these tests leave alone."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setenv("XDG_DATA_HOME", str(cache / "data"))
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    monkeypatch.setenv("POWERSHELL_UPDATECHECK", "Off")
    return cache


@pytest.fixture
def torn_cache(shared_cache, tmp_path_factory):
    subprocess.run([*INSTALL, tmp_path_factory.mktemp("warm-up")], check=True, capture_output=True)
    tear(shared_cache)
    return shared_cache
