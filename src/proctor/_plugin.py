"""The pytest plugin that every session loads, supervised or not."""

import pytest


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "proctor(timeout, retries, isolate, lock, alone, gpus): how `proctor run` treats this test"
    )
